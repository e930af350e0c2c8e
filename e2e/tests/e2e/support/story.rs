//! One test's corner of a cluster: a namespace, names of its own, and an observer.
//!
//! The namespace is named after the file and line where the story begins, which is how to find it
//! in the logs. When the story ends, its quotas are checked against every pod event that it saw.

use std::{
    cell::Cell,
    env,
    panic::Location,
    path::Path,
    rc::Rc,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::ensure;
use muster_e2e::{
    AuditedWrite, Client, Collection, History, Journal, Operator, checkout,
    proxy::Proxy,
    wait,
    webhook::{PodWebhook, Verdict},
};

use super::{
    in_memory::InMemory,
    queue::Queue,
    real::{self, Real},
    world::World,
    *,
};

pub struct Story {
    pub namespace: String,
    pub(super) journal: Journal,
    limits: Vec<(&'static str, u32)>,
    is_alone: bool,
    pub(super) has_muster: Cell<bool>,
    pub(super) world: Rc<dyn World>,
}

impl Story {
    /// A story in memory and in virtual time. With `MUSTER_CONTROL_PLANE=real` it is the same as [`Self::real`].
    #[track_caller]
    pub fn begin() -> Self {
        Self::new(wants_real(), false)
    }

    /// The same, for a story that has Muster to itself, and so may kill it.
    #[track_caller]
    pub fn alone() -> Self {
        Self::new(wants_real(), true)
    }

    /// A story that takes hours or needs a cluster that nobody else has used, and so always runs in memory.
    #[track_caller]
    pub fn in_memory() -> Self {
        Self::new(false, true)
    }

    /// A story for the `muster` binary and a real control plane, both of which it shares with others.
    #[track_caller]
    pub fn real() -> Self {
        Self::new(true, false)
    }

    #[track_caller]
    pub fn real_alone() -> Self {
        Self::new(true, true)
    }

    #[track_caller]
    fn new(is_real: bool, is_alone: bool) -> Self {
        let world: Rc<dyn World> = if is_real { Rc::new(Real::enter(is_alone)) } else { InMemory::enter().unwrap() };
        world.start_muster(&[]).unwrap();
        Self::within(world, is_alone)
    }

    /// Another story in the same cluster.
    #[track_caller]
    pub(super) fn beside(&self) -> Self {
        Self::within(self.world.clone(), false)
    }

    #[track_caller]
    fn within(world: Rc<dyn World>, is_alone: bool) -> Self {
        // A function that several tests call begins several stories on one line.
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        let caller = Location::caller();
        let file = Path::new(caller.file()).file_stem().unwrap().to_string_lossy().replace('_', "-");
        let namespace = format!("{file}-{}-n{}", caller.line(), SERIAL.fetch_add(1, Ordering::Relaxed));

        let client = world.api().client();
        client.create_namespace(&namespace).unwrap();
        let journal = Journal::start(client, &namespace, &[POD, JOB, POD_GROUP, WORKLOAD]).unwrap();
        Self { namespace, journal, limits: Vec::new(), is_alone, has_muster: Cell::new(true), world }
    }

    pub fn client(&self) -> &Client {
        self.world.api().client()
    }

    /// Installs the CRDs of a file in `e2e/crds`.
    #[track_caller]
    pub fn install_crds(&self, name: &str) {
        self.world.install_crds(&checkout().join(format!("e2e/crds/{name}.yaml"))).unwrap();
    }

    /// Live pods, terminating ones included, must never request more than this. Some must request it.
    pub fn never_above(mut self, limit: u32, resource: &'static str) -> Self {
        self.limits.push((resource, limit));
        self
    }

    /// As on a cluster where Muster's webhook is not registered.
    #[track_caller]
    pub fn without_webhook(self) -> Self {
        self.label_namespace(Operator::NO_WEBHOOK);
        let left_out = || Ok((!Operator::webhook_covers(self.client(), &self.namespace)?).then_some(()));
        wait::until("the webhook leaves the namespace out", left_out).unwrap();
        self
    }

    /// Sets a label of the namespace to `true`.
    #[track_caller]
    pub fn label_namespace(&self, key: &str) {
        self.all(NAMESPACE).patch(&self.namespace, &json!({"metadata": {"labels": {key: "true"}}})).unwrap();
    }

    /// A name for a cluster-scoped object that no other story uses.
    pub fn global(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace)
    }

    pub fn all(&self, kind: Kind) -> Collection {
        self.client().of(kind, &self.namespace)
    }

    pub fn object(&self, kind: Kind, name: &str) -> Object<'_> {
        Object { story: self, kind, name: name.into() }
    }

    #[track_caller]
    pub fn create(&self, manifest: Manifest) -> Object<'_> {
        let created = self.all(manifest.kind).create(manifest.body).unwrap();
        self.object(manifest.kind, created.name())
    }

    /// Creates a Job or a PodGroup.
    #[track_caller]
    pub fn submit(&self, manifest: Manifest) -> Work<'_> {
        Work::new(self.create(manifest))
    }

    /// Submits a Job or a PodGroup, and waits until it runs so many pods.
    #[track_caller]
    pub fn run(&self, manifest: Manifest, pods: usize) -> Work<'_> {
        let work = self.submit(manifest);
        work.runs(pods);
        work
    }

    /// Creates a ClusterQueue, which it returns, and a LocalQueue for it.
    #[track_caller]
    pub fn declare(&self, queue: Queue) -> Object<'_> {
        let [cluster_queue, local_queue] = queue.manifests(self);
        let cluster_queue = self.create(cluster_queue);
        self.create(local_queue);
        cluster_queue
    }

    /// Declares a queue, and waits until it is active.
    #[track_caller]
    pub fn open(&self, queue: Queue) -> Object<'_> {
        let local_queue = self.object(LOCAL_QUEUE, queue.name);
        let cluster_queue = self.declare(queue);
        cluster_queue.reaches("Active=True/Ready");
        local_queue.reaches("Active=True/Ready");
        cluster_queue
    }

    /// Gives the namespace a ResourceQuota on requests.
    #[track_caller]
    pub fn resource_quota(&self, limit: u32, resource: &str) -> Object<'_> {
        self.resource_quota_of(json!({"hard": {format!("requests.{resource}"): limit.to_string()}}))
    }

    #[track_caller]
    pub fn resource_quota_of(&self, spec: Value) -> Object<'_> {
        let quota = self.create(manifest(RESOURCE_QUOTA, "quota").spec(spec));
        quota.until("is in force", |quota| quota.at("/status/used").is_object());
        // Muster's watches run apart.
        self.settle();
        quota
    }

    #[track_caller]
    pub fn judge_pod_creates(&self, judge: impl FnMut(usize) -> Verdict + Send + 'static) -> PodWebhook {
        PodWebhook::start(self.world.api(), &self.namespace, judge).unwrap()
    }

    #[track_caller]
    pub fn history(&self) -> History {
        self.journal.history().unwrap()
    }

    /// The writes that Muster has sent for this story's objects.
    pub fn musters_writes(&self) -> Vec<AuditedWrite> {
        let mut writes = self.world.musters_writes().unwrap();
        writes.retain(|write| write.namespace == self.namespace || write.name.starts_with(&self.global("")));
        writes
    }

    pub fn muster_answers(&self, path: &str) -> bool {
        real::operator().as_ref().is_some_and(|muster| muster.answers(path))
    }

    #[track_caller]
    pub fn muster_get(&self, path: &str) -> String {
        real::operator().as_ref().expect("Muster is not running").fetch(path).unwrap()
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill_muster(&self) {
        assert!(self.is_alone, "other stories may be using Muster: begin with Story::alone");
        self.world.check().unwrap();
        self.world.kill_muster();
        self.has_muster.set(false);
    }

    #[track_caller]
    pub fn start_muster(&self, flags: &[&str]) {
        self.world.start_muster(flags).unwrap();
        self.has_muster.set(true);
    }

    /// Starts Muster anew, behind a proxy that can make its requests go wrong.
    #[track_caller]
    pub fn proxy(&self) -> Proxy {
        self.kill_muster();
        self.has_muster.set(true);
        self.world.start_muster_behind_proxy().unwrap()
    }

    fn verdict(&self) -> anyhow::Result<()> {
        self.world.check()?;
        let history = self.journal.history()?;
        for &(resource, limit) in &self.limits {
            ensure!(
                history.check_quota(resource, limit)? > 0,
                "no pod requested {resource}, so its limit shows nothing"
            );
        }
        Ok(())
    }

    /// Prints each turn that each object took.
    fn retell(&self) {
        let Ok(history) = self.journal.so_far() else { return };
        let mut last = std::collections::HashMap::new();
        for change in history.changes() {
            let state = change.summary();
            if last.insert(change.uid(), state.clone()).as_ref() != Some(&state) {
                eprintln!("{} {} {}: {state}", change.revision(), change.kind.name, change.name());
            }
        }
    }
}

fn wants_real() -> bool {
    match env::var("MUSTER_CONTROL_PLANE").as_deref() {
        Ok("real") => true,
        Ok("memory") | Err(_) => false,
        Ok(other) => panic!("MUSTER_CONTROL_PLANE is {other:?}, and not real or memory"),
    }
}

impl Drop for Story {
    fn drop(&mut self) {
        let verdict = self.verdict();
        if verdict.is_err() || thread::panicking() {
            self.retell();
            if self.world.is_real() {
                eprintln!("the namespace is {}; {}", self.namespace, server().keep_logs());
            }
        }
        match verdict {
            Err(error) if thread::panicking() => eprintln!("also: {error:#}"),
            verdict => verdict.unwrap(),
        }
    }
}
