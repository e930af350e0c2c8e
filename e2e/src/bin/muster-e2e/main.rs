//! `make demo` and `make cluster`: a local cluster with Muster on it.

mod demo;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::Parser;
use muster_e2e::{Cluster, Operator, checkout, kubelet::Node, runtime};
use tokio::signal::unix::{SignalKind, signal};

/// Runs Muster on a throwaway Kubernetes control plane with simulated nodes.
#[derive(Parser)]
enum Command {
    /// Apply config/samples step by step, and tell what happens
    Demo,
    /// Leave a cluster running until Ctrl-C
    Cluster {
        /// Install the CRDs but do not run Muster
        #[arg(long)]
        no_muster: bool,
    },
}

fn main() -> ExitCode {
    match run(&Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: &Command) -> Result<()> {
    println!("Starting etcd, kube-apiserver, the controllers, the scheduler and two simulated nodes");
    println!("$ kubectl apply -f crds/");
    let nodes = ["node-1", "node-2"].map(Node::new);
    let cluster = Cluster::start(Some(&checkout().join("crds")), &nodes)?;

    let operator = if matches!(command, Command::Cluster { no_muster: true }) {
        None
    } else {
        println!("$ muster webhooks --url=... --ca-file=... --coscheduling | kubectl apply -f -");
        Operator::register_webhook(cluster.server(), &[])?;
        println!("$ muster run --leader-elect=false --coscheduling --webhook-address=... --webhook-cert-dir=...");
        Some(Operator::start(cluster.server(), &["--coscheduling"])?)
    };
    let check = || operator.iter().try_for_each(Operator::check).and_then(|()| cluster.check());

    let outcome = match command {
        Command::Demo => demo::run(&cluster),
        Command::Cluster { .. } => serve(&cluster, check),
    };
    // A program that died explains more than the wait that ran out because of it.
    check().and(outcome).with_context(|| cluster.server().keep_logs())
}

fn serve(cluster: &Cluster, check: impl Fn() -> Result<()>) -> Result<()> {
    let server = cluster.server();
    println!("$ kubectl apply -f config/tenant-roles.yaml");
    server.kubectl(&["apply".into(), "-f".into(), checkout().join("config/tenant-roles.yaml")])?;
    runtime().block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        println!("\nThe cluster is up until Ctrl-C. In another terminal:\n");
        println!("export KUBECONFIG={}", server.kubeconfig().display());
        println!("{} apply -f config/samples", server.kubectl_path()?.display());
        loop {
            tokio::select! {
                _ = interrupt.recv() => return Ok(()),
                _ = terminate.recv() => return Ok(()),
                () = tokio::time::sleep(Duration::from_secs(1)) => check()?,
            }
        }
    })
}
