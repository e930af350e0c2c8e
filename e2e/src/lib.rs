//! A real Kubernetes control plane on loopback, for driving Muster from the outside.
//!
//! A [`Cluster`] is etcd, kube-apiserver, kube-controller-manager and kube-scheduler, with
//! simulated kubelets in place of machines. An [`Operator`] is the `muster` binary running against
//! it. A [`Journal`] records every change that the API server reports, so that claims about order
//! and about quota are checked without asking Muster.
//!
//! For faults, [`Replicas`] are two of Muster that elect a leader, each behind a [`proxy`] of its own,
//! and a [`Tape`] is a record of the whole cluster that outlasts the API server.
//!
//! Calls block, so that tests read from top to bottom. Watches, kubelets and webhooks run on one
//! shared [`runtime`]. Nothing here links to the `muster` crate.

mod api_server;
mod browser;
mod client;
mod cluster;
mod journal;
pub mod kinds;
pub mod kubelet;
mod operator;
mod process;
pub mod programs;
pub mod proxy;
pub mod quantity;
mod replicas;
mod scratch;
mod service;
mod tape;
mod view;
pub mod wait;
pub mod webhook;

use std::{path::Path, sync::LazyLock};

pub use api_server::{ApiServer, AuditedWrite};
pub use browser::Browser;
pub use client::{Client, Collection};
pub use cluster::Cluster;
pub use journal::{Change, History, Journal};
pub use operator::Operator;
pub use process::{Process, free_ports, reserve_port};
pub use replicas::{Replica, Replicas};
pub use tape::Tape;
use tokio::{runtime::Runtime, task::JoinSet};
pub use view::{View, WORK};

/// The runtime behind every blocking call and background task of this crate.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("cannot start a tokio runtime"));
    &RUNTIME
}

/// Runs a task until the result is dropped.
fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinSet<T> {
    let mut set = JoinSet::new();
    set.spawn_on(task, runtime().handle());
    set
}

/// The top of the checkout, which holds `crds/` and `config/`.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this package is a directory of the workspace")
}
