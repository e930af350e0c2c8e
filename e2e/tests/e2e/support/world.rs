//! The cluster and the Muster that stories share, and those that they take turns to have to themselves.
//!
//! None is ever dropped. Their servers and files go when this process does.

use std::{
    cell::Cell,
    sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use muster_e2e::{ApiServer, Cluster, Operator, checkout, kinds, kubelet::Node};
use serde_json::json;

use super::GPU;

/// Short, so that a test can wait it out. Pods that are meant to linger have a long grace period.
const DRAIN_MARGIN: &str = "--drain-margin-seconds=8";

pub const KINDS: &str = "--kinds=
TaskRun: true
PipelineRun: true
Widget:
  apiVersion: example.com/v1
  resource: widgets
  hold: {field: /spec/mode, held: Wait, released: Go}
  podSets: [{name: main, template: /spec/template, count: [{field: /spec/size}]}]
  succeeded: [{field: /status/phase, in: [Done]}]
";

pub struct World {
    pub cluster: Cluster,
    operator: Mutex<Option<Operator>>,
}

const SHARED: usize = 0;
static WORLDS: [LazyLock<Result<World>>; 3] = [const { LazyLock::new(World::start) }; 3];
static TAKEN: Mutex<[bool; 3]> = Mutex::new([true, false, false]);
static FREED: Condvar = Condvar::new();

thread_local! {
    static CURRENT: Cell<usize> = const { Cell::new(SHARED) };
}

/// While it lasts, this thread has a world to itself.
pub struct Seclusion;

impl Seclusion {
    pub fn wait() -> Self {
        let mut taken = FREED.wait_while(TAKEN.lock().unwrap(), |taken| !taken.contains(&false)).unwrap();
        CURRENT.set(taken.iter().position(|taken| !taken).unwrap());
        taken[CURRENT.get()] = true;
        Self
    }
}

impl Drop for Seclusion {
    fn drop(&mut self) {
        TAKEN.lock().unwrap()[CURRENT.replace(SHARED)] = false;
        FREED.notify_one();
    }
}

pub fn world() -> &'static World {
    WORLDS[CURRENT.get()].as_ref().unwrap_or_else(|error| panic!("the cluster did not start: {error:#}"))
}

/// This test's API server, for tests that do not need Muster to be running.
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
        if CURRENT.get() == SHARED {
            // Before Muster starts, since it takes up to 2 s to notice a new kind.
            cluster.server().install_crds(&checkout().join("e2e/crds/frameworks.yaml"))?;
        }
        Operator::register_webhook(cluster.server(), &[KINDS])?;
        let create = |kind, object| cluster.client().of(kind, "").create(object);
        create(kinds::RESOURCE_FLAVOR, json!({"metadata": {"name": "default"}, "spec": {}}))?;
        for (name, value) in [("low", 10), ("medium", 50), ("high", 100)] {
            create(kinds::WORKLOAD_PRIORITY_CLASS, json!({"metadata": {"name": name}, "value": value}))?;
        }
        Ok(Self { cluster, operator: Mutex::default() })
    }

    /// Starts Muster unless it is running.
    pub fn start_muster(&self, flags: &[&str]) -> Result<()> {
        let mut operator = self.operator();
        if operator.is_none() {
            *operator = Some(Operator::start(self.cluster.server(), &[&[DRAIN_MARGIN, KINDS], flags].concat())?);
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
