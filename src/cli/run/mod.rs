//! `muster run`: starts the health server, the webhook and the election, and stops them on a signal.

mod health;
mod inquiries;
mod lead;
mod logs;
mod publish;
mod visibility;
mod watchdog;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::net::TcpListener;

use super::flags::{Given, OperatorFlags};
use super::kubectl::Credentials;
use super::process::{self, Result};
use crate::api::Key;
use crate::api::meta::names::is_object_name;
use crate::cluster::Client;
use crate::cluster::lease::Elector;
use crate::engine::units::Time;
use crate::operator;
use crate::settings::Settings;
use crate::settings::choices::Choices;
use crate::webhook::{CertificateSource, Server};
use health::Health;
use lead::Replica;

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
    /// Where to serve Kueue's visibility API to the API server, with the webhook's certificate.
    #[arg(long, value_name = "IP:PORT", requires = "webhook_address")]
    visibility_address: Option<SocketAddr>,
    #[command(flatten)]
    settings: OperatorFlags,
    #[command(flatten)]
    credentials: Credentials,
}

fn object_name(text: &str) -> Result<String> {
    Ok(is_object_name(text).then(|| text.into()).ok_or("expected lower-case letters, digits, dots and dashes")?)
}

pub fn run(options: Options) -> Result {
    let Given { choices, notes } = options.settings.given()?;
    let settings = choices.settings()?;
    logs::start(options.log_format);
    notes.iter().for_each(|note| tracing::info!("{note}"));
    process::block_on(serve(options, settings, choices))
}

/// `muster run` for tests: on the caller's runtime and by its clock, which reads `now`, with no socket or election.
/// Returns the webhook's routes, and the task that does the rest.
pub async fn in_process(
    kube: kube::Client,
    flags: &[&str],
    now: jiff::Timestamp,
) -> Result<(axum::Router, impl Future<Output = ()> + use<>)> {
    let command = <Options as clap::Args>::augment_args(clap::Command::new("run").no_binary_name(true));
    let options: Options = clap::FromArgMatches::from_arg_matches(&command.try_get_matches_from(flags)?)?;
    let clock = operator::Clock::Runtime(Time(now.as_millisecond()), tokio::time::Instant::now());
    let (client, choices) = (Client::in_process(kube), options.settings.given()?.choices);
    let (settings, publisher) = (choices.settings()?, publish::keep(client.clone(), choices, None));
    let (routes, watch) = crate::webhook::in_process(client.clone(), settings).await?;
    let operator = operator::run(client, settings, clock, Default::default());
    Ok((routes, futures::future::join3(operator, watch, publisher).map(drop)))
}

async fn serve(options: Options, settings: Settings, choices: Choices) -> Result {
    let signalled = process::stop_signal()?.map(|signal| tracing::info!("stopping on {signal}"));
    let (health, mut stop) = (Health::new(options.leader_elect), pin!(signalled.fuse()));
    let started = async {
        let client = Client::connect(&options.credentials.overrides(), operator::watched::REQUIRED).await?;
        let address = options.http_address;
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.map_err(|why| format!("cannot listen on {address}: {why}; choose another --http-address"))?;
        let probes = tokio::spawn(axum::serve(listener, health.routes()).into_future());
        let namespace = options.namespace.as_deref().unwrap_or(client.namespace()).to_owned();
        // It listens before /readyz says so, and before the controller's first write has to pass through it.
        let api_service = options.visibility_address.map(|_| crate::visibility::API_SERVICE);
        let secret = options.webhook_cert_secret.as_ref().map(|name| Key::new(&namespace, name));
        let secret = secret.map(|key| CertificateSource::Secret { key, api_service });
        let source = secret.or(options.webhook_cert_dir.clone().map(CertificateSource::Directory));
        let answerer = || inquiries::start(client.clone(), settings, health.clone());
        let webhook = options.webhook_address.zip(source);
        let webhook = webhook.map(|(at, from)| Server::bind(client.clone(), settings, at, from, answerer()));
        let webhook = OptionFuture::from(webhook).await.transpose()?;
        let visibility = options.visibility_address.zip(webhook.as_ref());
        let visibility =
            visibility.map(|(at, webhook)| visibility::start(client.clone(), at, webhook.tls())).transpose()?;
        Result::Ok((client, namespace, probes, visibility, webhook.map(|server| tokio::spawn(server.serve()))))
    };
    let (client, namespace, probes, visibility, webhook) = tokio::select! {
        started = started => started?,
        () = &mut stop => return Ok(()),
    };
    // Kubernetes sets this to the pod's name.
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "muster".into());
    let lease = Duration::from_secs(options.lease_seconds.into());
    let elector = options.leader_elect.then(|| Elector::new(client.clone(), &namespace, &host, lease));
    let lease_namespace = options.leader_elect.then_some(namespace);
    let replica = Replica { client, settings, choices, health, lease, lease_namespace };
    tokio::select! {
        led = replica.serve(elector, stop) => led?,
        served = probes => served??,
        Some(served) = OptionFuture::from(webhook) => served??,
        Some(served) = OptionFuture::from(visibility) => served??,
    }
    Ok(())
}
