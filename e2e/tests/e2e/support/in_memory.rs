//! The in-memory cluster of one test, with Muster's operator and webhook running in this process.

use std::{
    cell::RefCell,
    fmt,
    path::Path,
    rc::{Rc, Weak},
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use muster_e2e::{
    AuditedWrite, Operator, checkout, clock, kinds,
    kubelet::Node,
    memory::{Cluster, Connection},
    proxy::Proxy,
    webhook::Caller,
};
use serde_json::Value;
use tokio::task::JoinHandle;
use tracing_subscriber::fmt::format::Writer;

use super::world::{self, DRAIN_MARGIN, KINDS, World};

const WEBHOOK_HOST: &str = "muster";

static WEBHOOKS: LazyLock<Vec<Value>> =
    LazyLock::new(|| Operator::webhook_configurations(&[&format!("--url=https://{WEBHOOK_HOST}"), KINDS]).unwrap());

thread_local! {
    static CURRENT: RefCell<Weak<InMemory>> = const { RefCell::new(Weak::new()) };
}

pub struct InMemory {
    muster: RefCell<Option<(JoinHandle<()>, Connection)>>,
    cluster: Cluster,
}

impl InMemory {
    /// The stories that a test has under way at once share a cluster.
    pub fn enter() -> Result<Rc<Self>> {
        if let Some(world) = CURRENT.with_borrow(Weak::upgrade) {
            return Ok(world);
        }
        // Muster's log is shown only if the test fails.
        let time: fn(&mut Writer) -> fmt::Result = |line| write!(line, "{:.3}", clock::now());
        _ = tracing_subscriber::fmt().with_test_writer().with_ansi(false).with_timer(time).try_init();

        let cluster = Cluster::start(&world::nodes())?;
        cluster.install_crds(&checkout().join("crds"))?;
        cluster.install_crds(&checkout().join("e2e/crds/frameworks.yaml"))?;
        world::furnish(cluster.client())?;
        for (kind, configuration) in [kinds::MUTATING_WEBHOOK, kinds::VALIDATING_WEBHOOK].into_iter().zip(&*WEBHOOKS) {
            cluster.client().of(kind, "").create(configuration.clone())?;
        }
        let world = Rc::new(Self { muster: RefCell::default(), cluster });
        CURRENT.set(Rc::downgrade(&world));
        Ok(world)
    }

    fn run_muster(&self, client: kube::Client, connection: Connection, flags: &[&str]) -> Result<()> {
        let flags = [&[DRAIN_MARGIN, KINDS], flags].concat();
        let started = clock::block_on(muster::in_process(client, &flags, clock::now()));
        let (webhook, run) = started.map_err(|error| anyhow!("{error}"))?;
        self.cluster.route(WEBHOOK_HOST, Some(webhook));
        self.muster.replace(Some((self.cluster.clock.spawn(run), connection)));
        // It reads the cluster.
        clock::sleep(Duration::from_millis(20));
        Ok(())
    }
}

impl World for InMemory {
    fn api(&self) -> &dyn Caller {
        &self.cluster
    }

    fn is_real(&self) -> bool {
        false
    }

    fn install_crds(&self, path: &Path) -> Result<()> {
        self.cluster.install_crds(path)
    }

    fn add_nodes(&self, nodes: &[Node]) -> Result<()> {
        self.cluster.add_nodes(nodes)
    }

    fn switch_on(&self, node: &str) {
        self.cluster.switch_on(node);
    }

    fn switch_off(&self, node: &str) -> Result<()> {
        self.cluster.switch_off(node)
    }

    fn start_muster(&self, flags: &[&str]) -> Result<()> {
        if self.muster.borrow().is_some() {
            return Ok(());
        }
        let (client, connection) = self.cluster.connect_operator();
        self.run_muster(client, connection, flags)
    }

    fn start_muster_behind_proxy(&self) -> Result<Proxy> {
        let (client, connection) = self.cluster.connect_operator();
        let proxy = Proxy::before(client);
        self.run_muster(proxy.client(), connection, &[]).map(|()| proxy)
    }

    fn kill_muster(&self) {
        self.cluster.route(WEBHOOK_HOST, None);
        self.muster.take().iter().for_each(|(task, _)| task.abort());
    }

    fn musters_writes(&self) -> Result<Vec<AuditedWrite>> {
        Ok(self.cluster.operator_writes())
    }

    fn check(&self) -> Result<()> {
        ensure!(!self.muster.borrow().iter().any(|(task, _)| task.is_finished()), "Muster has panicked");
        self.cluster.check()
    }
}
