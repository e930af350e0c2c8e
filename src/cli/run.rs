//! `muster run`: starts the operator, its webhook and its health server, and stops them on a signal.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing_subscriber::EnvFilter;

use super::health;
use crate::cluster::client::{Client, ConnectError};
use crate::controller::{self, Settings};
use crate::webhook;

#[derive(clap::Args)]
pub struct Options {
    /// Must be false: this version has no leader election, so run exactly one process per cluster.
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1)]
    #[arg(default_value_t = true, default_missing_value = "true")]
    leader_elect: bool,
    /// Where to serve /healthz and /readyz.
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8081")]
    http_address: SocketAddr,
    /// Where to serve the admission webhook, over TLS. Without this there is no webhook.
    #[arg(long, value_name = "IP:PORT", requires = "webhook_cert_dir")]
    webhook_address: Option<SocketAddr>,
    /// The directory that holds the webhook's tls.crt and tls.key. They are read again every minute.
    #[arg(long, value_name = "DIR", requires = "webhook_address")]
    webhook_cert_dir: Option<PathBuf>,
    /// How long a stopping pod may outlive its grace period before preemptors stop counting on its room.
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    drain_margin_seconds: u32,
    /// The longest that a preemptor waits for a victim, whatever its grace period.
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    max_drain_seconds: u32,
    /// How long an admitted Job may take to have all its pods ready before it is evicted.
    #[arg(long, value_name = "SECONDS", default_value_t = 1800, value_parser = clap::value_parser!(u32).range(1..))]
    pods_ready_timeout_seconds: u32,
    /// The first pause after such an eviction. It doubles each time, up to an hour.
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    requeue_backoff_seconds: u32,
    /// The cap on a PodGroup's scheduleTimeoutSeconds.
    #[arg(long, value_name = "SECONDS", default_value_t = 1800, value_parser = clap::value_parser!(u32).range(1..))]
    max_schedule_timeout_seconds: u32,
    /// Also start the PodGroups of scheduling.x-k8s.io as gangs.
    #[arg(long)]
    coscheduling: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this version has no leader election; run exactly one process, with --leader-elect=false")]
    NoElection,
    #[error("cannot listen on {0}: {1}; choose another --http-address")]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Webhook(#[from] webhook::StartError),
    #[error("{0}")]
    Io(#[from] io::Error),
}

pub fn run(options: Options) -> Result<(), Error> {
    // The client logs each failed request by itself, without saying what it was for.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    let filter = filter.add_directive("kube_client=off".parse().unwrap_or_default());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .init();
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(serve(options))
}

async fn serve(options: Options) -> Result<(), Error> {
    let client = Client::connect(controller::WATCHED).await?;
    if options.leader_elect {
        return Err(Error::NoElection);
    }
    let listener =
        TcpListener::bind(options.http_address).await.map_err(|error| Error::Listen(options.http_address, error))?;
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    let settings = Settings {
        drain_margin: seconds(options.drain_margin_seconds),
        max_drain: seconds(options.max_drain_seconds),
        pods_ready_timeout: seconds(options.pods_ready_timeout_seconds),
        requeue_backoff: seconds(options.requeue_backoff_seconds),
        max_schedule_timeout: seconds(options.max_schedule_timeout_seconds),
        coscheduling: options.coscheduling,
    };
    // It listens before /readyz is served, and before the controller's first write has to pass through it.
    let webhook = match options.webhook_address.zip(options.webhook_cert_dir) {
        Some((address, directory)) => Some(webhook::Server::bind(client.clone(), address, &directory).await?),
        None => None,
    };
    let webhook = OptionFuture::from(webhook.map(|server| tokio::spawn(server.serve())));
    let (ready, readiness) = watch::channel(false);
    let health = tokio::spawn(axum::serve(listener, health::routes(readiness)).into_future());
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Every step can be resumed from the API, so there is nothing to finish before stopping.
    tokio::select! {
        () = controller::run(client, settings, ready) => {}
        served = health => served.map_err(io::Error::other)??,
        Some(served) = webhook => served.map_err(io::Error::other)??,
        _ = terminate.recv() => tracing::info!("stopping on SIGTERM"),
        _ = interrupt.recv() => tracing::info!("stopping on SIGINT"),
    }
    Ok(())
}
