//! The real cluster and the `muster` binary that stories share, and those that they take turns to have to themselves.
//!
//! None is ever dropped. Their servers and files go when this process does.

use std::{
    cell::Cell,
    path::Path,
    sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use muster_e2e::{
    ApiServer, AuditedWrite, Cluster, Operator, checkout, clock, kubelet::Node, proxy::Proxy, webhook::Caller,
};

use super::world::{self, DRAIN_MARGIN, KINDS, World};

struct Stage {
    cluster: Cluster,
    operator: Mutex<Option<Operator>>,
}

const SHARED: usize = 0;
static STAGES: [LazyLock<Result<Stage>>; 3] = [const { LazyLock::new(Stage::start) }; 3];
static TAKEN: Mutex<[bool; 3]> = Mutex::new([true, false, false]);
static FREED: Condvar = Condvar::new();

thread_local! {
    static CURRENT: Cell<usize> = const { Cell::new(SHARED) };
}

fn stage() -> &'static Stage {
    assert!(!clock::is_virtual(), "this needs the real control plane: begin with Story::real");
    STAGES[CURRENT.get()].as_ref().unwrap_or_else(|error| panic!("the cluster did not start: {error:#}"))
}

/// This test's real API server. Muster need not be running.
pub fn server() -> &'static ApiServer {
    stage().cluster.server()
}

pub fn operator() -> MutexGuard<'static, Option<Operator>> {
    stage().operator.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stage {
    fn start() -> Result<Self> {
        let cluster =
            Cluster::start_with(&[&Cluster::device_gates()?], Some(&checkout().join("crds")), &world::nodes())?;
        if CURRENT.get() == SHARED {
            // Before Muster starts, since it takes up to 2 s to notice a new kind.
            cluster.server().install_crds(&checkout().join("e2e/crds/frameworks.yaml"))?;
        }
        Operator::register_webhook(cluster.server(), &[KINDS])?;
        world::furnish(cluster.client())?;
        Ok(Self { cluster, operator: Mutex::default() })
    }
}

pub enum Real {
    Shared,
    /// While it lasts, this thread has a cluster to itself.
    Alone,
}

impl Real {
    pub fn enter(alone: bool) -> Self {
        if !alone {
            return Self::Shared;
        }
        let mut taken = FREED.wait_while(TAKEN.lock().unwrap(), |taken| !taken.contains(&false)).unwrap();
        CURRENT.set(taken.iter().position(|taken| !taken).unwrap());
        taken[CURRENT.get()] = true;
        Self::Alone
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        if let Self::Alone = self {
            // It may have flags that the next story does not expect.
            if let Ok(stage) = &*STAGES[CURRENT.get()] {
                *stage.operator.lock().unwrap_or_else(PoisonError::into_inner) = None;
            }
            TAKEN.lock().unwrap()[CURRENT.replace(SHARED)] = false;
            FREED.notify_one();
        }
    }
}

impl World for Real {
    fn api(&self) -> &dyn Caller {
        server()
    }

    fn is_real(&self) -> bool {
        true
    }

    fn install_crds(&self, path: &Path) -> Result<()> {
        // Two applies that both find a CRD missing would both create it.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        server().install_crds(path)
    }

    fn add_nodes(&self, nodes: &[Node]) -> Result<()> {
        stage().cluster.add_nodes(nodes)
    }

    fn switch_on(&self, node: &str) {
        stage().cluster.switch_on(node);
    }

    fn switch_off(&self, node: &str) -> Result<()> {
        stage().cluster.switch_off(node)
    }

    fn start_muster(&self, flags: &[&str]) -> Result<()> {
        let mut operator = operator();
        if operator.is_none() {
            *operator = Some(Operator::start(server(), &[&[DRAIN_MARGIN, KINDS], flags].concat())?);
        }
        Ok(())
    }

    fn start_muster_behind_proxy(&self) -> Result<Proxy> {
        let proxy = Proxy::start(server())?;
        *operator() = Some(Operator::start_through(server(), proxy.kubeconfig(), &[DRAIN_MARGIN, KINDS])?);
        Ok(proxy)
    }

    fn kill_muster(&self) {
        *operator() = None;
    }

    fn musters_writes(&self) -> Result<Vec<AuditedWrite>> {
        server().operator_writes()
    }

    /// A Muster that has crashed is forgotten, so that later stories start another.
    fn check(&self) -> Result<()> {
        let mut operator = operator();
        operator.iter().try_for_each(Operator::check).inspect_err(|_| *operator = None)?;
        stage().cluster.check()
    }
}
