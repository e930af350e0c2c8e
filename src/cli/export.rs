//! `muster export`: saves a cluster's queues and the history of its Workloads for `muster simulate`.

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::Value;

use super::files;
use super::kubectl::Connection;
use super::output::inert;
use super::pages::{list, list_if_allowed};
use super::process::{self, Result};
use super::record::{self, Filter};
use crate::api::budget::Budget;
use crate::api::builtin::Node;
use crate::api::{Body, Job, Workload, devices};
use crate::cluster::decoded::Decoded;
use crate::engine::units::Time;
use crate::operator::Clock;
use crate::simulate::export::{Export, KINDS, Objects, is_namespaced};
use crate::simulate::trace;

const ROLES: &str = "an export takes the role view, and muster-view-quota by a ClusterRoleBinding";

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("Only this namespace, and the queues that it can reach [default: all]")))]
#[command(mut_arg("cluster_name", |arg| arg.long("kubeconfig-cluster")))]
pub struct Options {
    /// Where to write the queues.
    #[arg(long, value_name = "FILE", default_value = "queues.yaml")]
    cluster: PathBuf,
    /// Where to write the Workloads, as a trace.
    #[arg(long, value_name = "FILE", default_value = "jobs.csv")]
    trace: PathBuf,
    /// Writes the Nodes and their devices too, so that simulated jobs must find room on them.
    #[arg(long)]
    nodes: bool,
    /// Of the work that is deleted, only what ran since then, such as 7d or 2030-01-31 [default: all that is recorded]
    #[arg(long, value_name = "TIME", value_parser = record::instant)]
    since: Option<Time>,
    /// Replaces files that exist.
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(options: Options) -> Result {
    let known = options.connection.server.overrides().read().unwrap_or_default().clusters;
    if let Some(name) = known.iter().map(|it| &it.name).find(|name| options.cluster.as_os_str() == name.as_str()) {
        let remedy = format!("pass --kubeconfig-cluster {name} for that cluster, or --cluster ./{name} for a file");
        return Err(format!("here --cluster names the file to write, and not one of the kubeconfig: {remedy}").into());
    }
    if files::are_same(&options.cluster, &options.trace) {
        return Err("--cluster and --trace name the same file".into());
    }
    for path in [&options.cluster, &options.trace] {
        files::check_place(path)?;
        if !options.force && path.metadata().is_ok_and(|file| file.len() > 0) {
            return Err(format!("{} exists; name another file, or pass --force to replace it", path.display()).into());
        }
    }
    let mut export = process::block_on(gather(&options))?;
    export.entries.sort_by(|a, b| (a.submit, &a.name).cmp(&(b.submit, &b.name)));
    let (yaml, csv) = (export.yaml()?, trace::write(&export.entries)?);
    files::write(&options.cluster, yaml)?;
    files::write(&options.trace, csv)?;

    // Either file may be standard output.
    let (cluster, trace) = (options.cluster.display(), options.trace.display());
    let (queues, jobs) = (export.cluster_queues(), export.entries.len());
    let remarks: String =
        export.remarks.iter().map(|(remark, count)| format!("{count} Workload(s) {remark}.\n")).collect();
    _ = write!(io::stderr(), "Wrote {queues} ClusterQueue(s) to {cluster} and {jobs} job(s) to {trace}.\n{remarks}");
    Ok(())
}

async fn gather(Options { connection, nodes, since, .. }: &Options) -> Result<Export> {
    let client = connection.connect_and_warn().await?.client;
    let namespace = connection.namespace.as_deref().filter(|_| !connection.all_namespaces).unwrap_or_default();
    let mut objects = Objects::new();
    for kind in KINDS.iter().copied().filter(|kind| *nodes || (*kind != Node::KIND && kind.group != devices::GROUP)) {
        let scope = if is_namespaced(kind) { namespace } else { "" };
        match list_if_allowed(&client, kind, scope, |object: Value| objects.entry(kind).or_default().push(object))
            .await?
        {
            Err(_) if kind == Budget::KIND => eprintln!("note: Budgets are left out, as you may not list them"),
            listed => listed.map_err(|why| format!("cannot list {}: {why}; {ROLES}", kind.plural))?,
        }
    }
    let (mut export, now) = (Export::new(objects, !namespace.is_empty()), Clock::Wall.now());
    let add_job = |job: Decoded<Job>| job.into_object().iter().for_each(|job| export.add_job(job));
    list(&client, Job::KIND, namespace, add_job).await?;
    let filter = Filter {
        namespace: Some(namespace.to_owned()).filter(|it| !it.is_empty()),
        since: *since,
        ..Filter::default()
    };
    match record::read(&client, &filter, |record| export.add_recorded(record)).await? {
        Some(reading) => reading.faults.iter().for_each(|fault| eprintln!("note: {}", inert(fault))),
        None => eprintln!("note: deleted work is left out, as you may not list runbatches"),
    }
    let add = |workload: Decoded<Workload>| match workload.into_object() {
        Ok(object) => export.add(&object, now),
        Err(_) => export.remark("are left out, as they cannot be read"),
    };
    list(&client, Workload::KIND, namespace, add).await?;
    export.add_deleted();
    Ok(export)
}
