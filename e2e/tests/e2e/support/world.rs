//! The cluster and the Muster that all stories share, and whose turn it is to use them.
//!
//! It is never dropped. Its servers and files go when this process does.

use std::{
    any::Any,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError, RwLock},
};

use anyhow::Result;
use muster_e2e::{ApiServer, Cluster, Operator, checkout, kinds, kubelet::Node};
use serde_json::json;

use super::GPU;

/// Short, so that a test can wait it out. Pods that are meant to linger have a long grace period.
const DRAIN_MARGIN: &str = "--drain-margin-seconds=8";

pub struct World {
    pub cluster: Cluster,
    operator: Mutex<Option<Operator>>,
    turns: RwLock<()>,
}

pub fn world() -> &'static World {
    static WORLD: LazyLock<Result<World>> = LazyLock::new(World::start);
    WORLD.as_ref().unwrap_or_else(|error| panic!("the cluster did not start: {error:#}"))
}

/// The shared API server, for tests that do not need Muster to be running.
pub fn server() -> &'static ApiServer {
    world().cluster.server()
}

impl World {
    fn start() -> Result<Self> {
        let nodes = [
            Node::new("steady").labelled("pool", "steady").offering(GPU, "1000"),
            Node::new("spot").labelled("pool", "spot").tainted("spot", "true"),
        ];
        let cluster = Cluster::start(Some(&checkout().join("crds")), &nodes)?;
        Operator::register_webhook(cluster.server())?;
        let create = |kind, object| cluster.client().of(kind, "").create(object);
        create(kinds::RESOURCE_FLAVOR, json!({"metadata": {"name": "default"}, "spec": {}}))?;
        for (name, value) in [("low", 10), ("medium", 50), ("high", 100)] {
            create(kinds::WORKLOAD_PRIORITY_CLASS, json!({"metadata": {"name": name}, "value": value}))?;
        }
        Ok(Self { cluster, operator: Mutex::default(), turns: RwLock::default() })
    }

    /// Waits for a turn, which lasts until the result is dropped.
    pub fn take_turn(&'static self, alone: bool) -> Box<dyn Any> {
        if alone {
            Box::new(self.turns.write().unwrap_or_else(PoisonError::into_inner))
        } else {
            Box::new(self.turns.read().unwrap_or_else(PoisonError::into_inner))
        }
    }

    /// Starts Muster unless it is running.
    pub fn start_muster(&self, flags: &[&str]) -> Result<()> {
        let mut operator = self.operator();
        if operator.is_none() {
            *operator = Some(Operator::start(self.cluster.server(), &[&[DRAIN_MARGIN], flags].concat())?);
        }
        Ok(())
    }

    pub fn kill_muster(&self) {
        *self.operator() = None;
    }

    /// Fails if Muster has crashed, and then forgets it, so that later stories start another.
    pub fn check(&self) -> Result<()> {
        let mut operator = self.operator();
        operator.iter().try_for_each(Operator::check).inspect_err(|_| *operator = None)?;
        self.cluster.check()
    }

    pub fn operator(&self) -> MutexGuard<'_, Option<Operator>> {
        self.operator.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
