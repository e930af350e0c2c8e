//! `muster run`: starts the health server, the webhook and the election, and stops them on a signal.

mod health;
mod lead;
mod logs;
mod watchdog;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::api::meta::Key;
use crate::cluster::client::{Client, ConnectError};
use crate::cluster::lease::Candidate;
use crate::engine::units::Time;
use crate::operator;
use crate::state::settings::Settings;
use crate::webhook::{self, Source};
use health::Health;
use lead::Replica;

/// One turn of the operator may take so many leases.
const LEASES_PER_TURN: u32 = 8;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("certificate").requires("webhook_address"))]
pub struct Options {
    /// Decide only while holding the Lease `muster`. With false, run exactly one process per cluster.
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1)]
    #[arg(default_value_t = true, default_missing_value = "true")]
    leader_elect: bool,
    /// The namespace of the Lease and of the webhook's Secret [default: that of the pod or the kubeconfig]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    namespace: Option<String>,
    /// How long after its last renewal a standby takes the Lease over.
    #[arg(long, value_name = "SECONDS", default_value_t = 15, value_parser = clap::value_parser!(u32).range(2..=3600))]
    lease_seconds: u32,
    /// How to write logs, to standard error.
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: logs::Format,
    /// Where to serve /healthz, /readyz and /metrics.
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8081")]
    http_address: SocketAddr,
    /// Where to serve the admission webhook, over TLS. Without this there is no webhook.
    #[arg(long, value_name = "IP:PORT", requires = "certificate")]
    webhook_address: Option<SocketAddr>,
    /// The directory that holds the webhook's tls.crt and tls.key. They are read again every minute.
    #[arg(long, value_name = "DIR", group = "certificate")]
    webhook_cert_dir: Option<PathBuf>,
    /// Instead, make and renew the webhook's certificate, keep it in this Secret, and have the API server trust it.
    #[arg(long, value_name = "NAME", group = "certificate", value_parser = object_name)]
    webhook_cert_secret: Option<String>,
    /// How long a stopping pod may outlive its grace period before preemptors stop counting on its room.
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::DRAIN_MARGIN_SECONDS, value_parser = clap::value_parser!(u32).range(1..))]
    drain_margin_seconds: u32,
    /// The longest that a preemptor waits for a victim, whatever its grace period.
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::MAX_DRAIN_SECONDS, value_parser = clap::value_parser!(u32).range(1..))]
    max_drain_seconds: u32,
    /// How long admitted work may have a pod that should exist and cannot start, before it is evicted.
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
    /// Delete a Workload so long after it finished [default: it goes with its owner]
    #[arg(long, value_name = "SECONDS")]
    finished_workload_retention_seconds: Option<u32>,
    #[command(flatten)]
    rules: super::rules::Options,
    #[command(flatten)]
    kinds: super::kinds::Options,
}

fn object_name(text: &str) -> Result<String, &'static str> {
    webhook::is_object_name(text).then(|| text.into()).ok_or("expected lower-case letters, digits, dots and dashes")
}

fn seconds(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into())
}

impl Options {
    fn settings(&self) -> Settings {
        Settings {
            drain_margin: seconds(self.drain_margin_seconds),
            max_drain: seconds(self.max_drain_seconds),
            pods_ready_timeout: seconds(self.pods_ready_timeout_seconds),
            requeue_backoff: seconds(self.requeue_backoff_seconds),
            max_schedule_timeout: seconds(self.max_schedule_timeout_seconds),
            coscheduling: self.coscheduling,
            rules: self.rules.to_engine(),
            retention: self.finished_workload_retention_seconds.map(seconds),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kinds(#[from] super::kinds::Error),
    #[error("cannot listen on {0}: {1}; choose another --http-address")]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Webhook(#[from] webhook::StartError),
    #[error(transparent)]
    Lead(#[from] lead::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
}

pub fn run(options: Options) -> Result<(), Error> {
    options.kinds.install()?;
    logs::start(options.log_format);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(options));
    // The operator's thread may be stuck.
    runtime.shutdown_background();
    outcome
}

/// `muster run` for tests: on the caller's runtime and by its clock, which reads `now`, with no socket or election.
/// Returns the webhook's routes, and the task that does the rest.
pub async fn in_process(
    kube: kube::Client,
    flags: &[&str],
    now: jiff::Timestamp,
) -> Result<(axum::Router, impl Future<Output = ()> + use<>), Box<dyn std::error::Error>> {
    let command = <Options as clap::Args>::augment_args(clap::Command::new("run").no_binary_name(true));
    let options: Options = clap::FromArgMatches::from_arg_matches(&command.try_get_matches_from(flags)?)?;
    options.kinds.install()?;
    let clock = operator::Clock::Runtime(Time(now.as_millisecond()), tokio::time::Instant::now());
    let client = Client::in_process(kube);
    let (routes, watch) = webhook::in_process(client.clone()).await?;
    let operator = operator::run(client, options.settings(), clock, Default::default());
    Ok((routes, futures::future::join(operator, watch).map(drop)))
}

async fn serve(options: Options) -> Result<(), Error> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let signalled = async move {
        tokio::select! {
            _ = terminate.recv() => tracing::info!("stopping on SIGTERM"),
            _ = interrupt.recv() => tracing::info!("stopping on SIGINT"),
        }
    };
    let (health, mut stop) = (Health::new(options.leader_elect), pin!(signalled.fuse()));
    let started = async {
        let client = Client::connect(operator::watched::REQUIRED).await?;
        let address = options.http_address;
        let listener = TcpListener::bind(address).await.map_err(|error| Error::Listen(address, error))?;
        let probes = tokio::spawn(axum::serve(listener, health.routes()).into_future());
        let namespace = options.namespace.as_deref().unwrap_or(client.namespace()).to_owned();
        // It listens before /readyz says so, and before the controller's first write has to pass through it.
        let secret = options.webhook_cert_secret.as_ref().map(|name| Source::Secret(Key::new(&namespace, name)));
        let source = secret.or(options.webhook_cert_dir.clone().map(Source::Directory));
        let webhook =
            options.webhook_address.zip(source).map(|(at, from)| webhook::Server::bind(client.clone(), at, from));
        let webhook = OptionFuture::from(webhook).await.transpose()?;
        Ok::<_, Error>((client, namespace, probes, webhook.map(|server| tokio::spawn(server.serve()))))
    };
    let (client, namespace, probes, webhook) = tokio::select! {
        started = started => started?,
        () = &mut stop => return Ok(()),
    };
    // Kubernetes sets this to the pod's name.
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "muster".into());
    let candidate =
        options.leader_elect.then(|| Candidate::new(client.clone(), &namespace, &host, seconds(options.lease_seconds)));
    let longest_turn = seconds(options.lease_seconds) * LEASES_PER_TURN;
    let replica = Replica { client, settings: options.settings(), health, longest_turn };
    tokio::select! {
        led = replica.serve(candidate, stop) => led?,
        served = probes => served.map_err(io::Error::other)??,
        Some(served) = OptionFuture::from(webhook) => served.map_err(io::Error::other)??,
    }
    Ok(())
}
