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
//! A [`memory::Cluster`] stands in for the control plane, within the process and on a virtual [`clock`].
//! A [`contest`] sets Muster and a peer the same task.
//!
//! Calls block, so that tests read from top to bottom. Watches, kubelets and webhooks run in the
//! background. Nothing here links to the `muster` crate.

mod api_server;
mod browser;
mod client;
pub mod clock;
mod cluster;
pub mod contest;
mod journal;
pub mod kinds;
pub mod kubelet;
pub mod memory;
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

use std::path::Path;

pub use api_server::{ApiServer, AuditedWrite};
pub use browser::Browser;
pub use client::{Client, Collection};
pub use clock::runtime;
use clock::spawn;
pub use cluster::Cluster;
pub use journal::{Change, History, Journal};
pub use operator::Operator;
pub use process::{Process, free_ports, reserve_port};
pub use replicas::{Replica, Replicas};
pub use tape::Tape;
pub use view::{View, WORK};

/// The top of the checkout, which holds `crds/` and `config/`.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this package is a directory of the workspace")
}
