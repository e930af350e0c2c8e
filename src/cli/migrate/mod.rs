//! `muster migrate --check`: what would change if Muster took over from Kueue. It only reads.

mod configuration;
mod stored;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;
use serde_json::Value;

use super::inspect::{Printer, pause_after};
use super::kubectl::Server;
use super::process::{self, Result};
use super::terminal::{BOLD, FAINT, GREEN, Page, RED, YELLOW, styled};
use crate::api::described::Kinds;
use crate::cluster::Client;
use crate::inspect::Inspector;
use crate::inspect::takeover::compare;
use crate::inspect::takeover::finding::{Finding, Outcome};
use crate::inspect::view::Snapshot;
use crate::settings::Settings;
use crate::settings::configuration::Reading;

const MOST_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// Only looks, and changes nothing. It is required: docs/migration.md has the steps of the switch itself.
    #[arg(long = "check", required = true)]
    _check: bool,
    /// Kueue's Configuration, or the ConfigMap that holds it [default: the one that Kueue's Deployment mounts]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The --kinds that Muster is to run with.
    #[arg(long, env = "MUSTER_KINDS", value_name = "YAML", default_value = "")]
    #[arg(hide_default_value = true, hide_env_values = true)]
    kinds: String,
    #[command(flatten)]
    printer: Printer,
    #[command(flatten)]
    server: Server,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    /// Where it was read from.
    configuration: String,
    cluster_queues: usize,
    /// The Workloads that hold quota, and those that are neither finished nor do.
    running: usize,
    waiting: usize,
    findings: Vec<Finding>,
}

pub fn run(Options { config, kinds, mut printer, server, .. }: Options) -> Result {
    let wishes = super::flags::wishes(&kinds)?;
    let given = config.as_deref().map(configuration::from_file).transpose()?;
    process::block_on(async {
        let session = server.connect().await?;
        let client = Client::over(session.client.clone(), session.config.clone());
        let mut lasting = stored::versions(&client).await?;
        let (source, reading) = match given {
            Some(given) => given,
            None => configuration::from_cluster(&client).await?,
        };
        let (settings, external) = (settings(&reading, wishes)?, configuration::external_kinds(&reading));
        lasting.extend(configuration::findings(&reading));
        lasting.extend(stored::objects(&session.client).await?);
        let mut inspector = Inspector::start_before_install(client, &session.namespace, settings).await?;
        loop {
            let (began, snapshot) = (Instant::now(), Snapshot { settings, ..inspector.snapshot() });
            if !snapshot.access.is_whole() {
                let unseen = snapshot.access.unseen().join(", ");
                return Err(format!("the check must read all that Muster would, and you may not list {unseen}").into());
            }
            let live = Vec::from_iter(snapshot.cache.workloads.all().filter(|it| !it.body.status.is_finished()));
            let running = live.iter().filter(|it| it.body.status.reservation().is_some()).count();
            let (waiting, cluster_queues) = (live.len() - running, snapshot.cache.cluster_queues.len());
            let mut findings = [lasting.clone(), compare(snapshot, &external)].concat();
            findings.sort();
            let report = Report { configuration: source.clone(), cluster_queues, running, waiting, findings };
            if !printer.print(&report, |page| draw(page, &report))? {
                return match report.findings.iter().filter(|finding| finding.outcome.is_obstacle()).count() {
                    0 => Ok(()),
                    count => Err(format!("{count} finding(s) stand in the way of the switch").into()),
                };
            }
            inspector.follow(pause_after(began)).await;
        }
    })
}

/// All that can be put into force, whatever else is refused.
fn settings(reading: &Reading, wishes: BTreeMap<String, Value>) -> Result<Settings> {
    let all = Value::from_iter(reading.kinds.clone().into_iter().chain(wishes)).to_string();
    Ok(Settings { kinds: Kinds::choose(&all).map_err(|fault| format!("in --kinds, {fault}"))?, ..reading.settings })
}

fn draw(page: &mut Page, Report { configuration, cluster_queues, running, waiting, findings }: &Report) {
    page.line(format!("Read {configuration}, {cluster_queues} ClusterQueue(s), and {running} running and {waiting} waiting Workload(s)."));
    for alike in findings.chunk_by(|a, b| a.outcome == b.outcome) {
        let (style, title) = match alike[0].outcome {
            Outcome::Refused => (RED, "Muster would refuse"),
            Outcome::Stopped => (RED, "Muster would stop"),
            Outcome::Differs => (YELLOW, "Muster would treat differently"),
            Outcome::Note => (BOLD, "Notes"),
        };
        page.line("");
        page.line(styled(style, title));
        let shown = if page.is_wide { alike.len() } else { alike.len().min(MOST_LISTED) };
        let rows = alike[..shown].iter().map(|Finding { namespace, name, message, .. }| {
            let joint = if namespace.is_empty() { "" } else { " in " };
            vec![format!("  {name}{joint}{namespace}").into(), message.into()]
        });
        page.table(rows.collect());
        if shown < alike.len() {
            page.line(styled(FAINT, format!("  and {} more: -o wide lists all", alike.len() - shown)));
        }
    }
    if findings.iter().all(|finding| !finding.outcome.is_obstacle()) {
        page.line("");
        page.line(styled(GREEN, "Muster would refuse nothing and stop nothing."));
    }
}
