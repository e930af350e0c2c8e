//! The command line.

mod completion;
mod convert;
mod crds;
mod explain;
mod export;
mod files;
mod find;
mod flags;
mod history;
mod inspect;
mod kubectl;
mod migrate;
mod output;
mod pages;
mod process;
mod record;
mod release;
mod run;
mod simulate;
mod status;
mod terminal;
mod ui;
mod usage;
mod verbs;
mod webhooks;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::operator::release::plan::Goal;

pub use run::in_process;
use verbs::Verb;

/// Decides when batch work may start on a shared Kubernetes cluster.
#[derive(Parser)]
// As in kubectl, the last of a flag that is given twice counts, so that one can amend an alias.
#[command(name = "muster", version, args_override_self = true)]
enum Command {
    /// Says how work stands, why, and what would help, or what a manifest would do if it were applied.
    Explain(explain::Options),
    /// Draws the tree of cohorts and queues with their usage, and lists the work that waits and runs.
    Status(status::Options),
    /// Stops work if it runs, and keeps it out of its queue.
    Hold(verbs::Options),
    /// Lets work queue again that is held, or that was deactivated.
    Resume(verbs::Options),
    /// Stops work that runs, and puts it back in its queue.
    Requeue(verbs::Options),
    /// Gives work another WorkloadPriorityClass.
    Priority(verbs::PriorityOptions),
    /// Lists the runs that have ended, also of work that is deleted: how each ended, for whom, and what it cost.
    History(history::Options),
    /// Sums up the hours that work has used, with the shares that were borrowed and that preemption threw away.
    Usage(usage::Options),
    /// Serves a read-only live page of the queues on this machine.
    Ui(ui::Options),
    /// Prints a script that completes the commands and flags in a shell.
    Completion(completion::Options),
    /// Runs the operator against the cluster that KUBECONFIG names, or the one it runs in.
    Run(run::Options),
    /// Prints the CustomResourceDefinitions, ready for `kubectl apply -f -`.
    Crds(crds::Options),
    /// Prints the configurations that register the admission webhook, ready for `kubectl apply -f -`.
    Webhooks(webhooks::Options),
    /// Removes the finalizers once Muster has been stopped, so that all can be deleted. Waiting work goes on waiting.
    CleanUp(release::Options),
    /// Cleans up, and lets all waiting work start at once, whatever the quota.
    Release(release::Options),
    /// Plays a trace of jobs through the engine in virtual time, with no cluster, and says how each queue fares.
    Simulate(simulate::Options),
    /// Saves a cluster's queues and the history of its Workloads as the two files that `simulate` reads.
    Export(export::Options),
    /// Prints manifests of Kueue's v1beta1 as v1beta2, with their comments, and names whatever has no place there.
    Convert(convert::Options),
    /// Reads a cluster that runs Kueue, and lists what Muster would refuse, stop or treat differently there.
    Migrate(migrate::Options),
}

/// Runs the command that the process's arguments name. A failure is one line on standard error.
pub fn main() -> ExitCode {
    let Err(error) = dispatch() else { return ExitCode::SUCCESS };
    eprintln!("muster: {}", output::inert(&error.to_string().replace('\n', " ")));
    ExitCode::FAILURE
}

fn dispatch() -> process::Result {
    let words = kubectl::command_first(std::env::args_os().collect());
    let (program, mut command) = (words.first().cloned().unwrap_or_default(), Command::command());
    match Path::new(&program).file_name().and_then(|name| name.to_str()) {
        Some("kubectl-muster") => command = command.bin_name("kubectl muster"),
        Some(completion::FOR_KUBECTL) => {
            let words = Vec::from_iter(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
            return output::print(completion::for_kubectl(command, &words)).map(drop);
        }
        _ => {}
    }
    match Command::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit()) {
        Command::Explain(options) => explain::run(options),
        Command::Status(options) => status::run(options),
        Command::Hold(options) => verbs::run(options, Verb::Hold),
        Command::Resume(options) => verbs::run(options, Verb::Resume),
        Command::Requeue(options) => verbs::run(options, Verb::Requeue),
        Command::Priority(options) => verbs::give_priority(options),
        Command::History(options) => history::run(options),
        Command::Usage(options) => usage::run(options),
        Command::Ui(options) => ui::run(options),
        Command::Completion(options) => completion::run(options, Command::command()),
        Command::Run(options) => run::run(options),
        Command::Crds(options) => crds::run(options),
        Command::Webhooks(options) => webhooks::run(options),
        Command::CleanUp(options) => release::run(options, Goal::CleanUp),
        Command::Release(options) => release::run(options, Goal::Release),
        Command::Simulate(options) => simulate::run(options),
        Command::Export(options) => export::run(options),
        Command::Convert(options) => convert::run(options),
        Command::Migrate(options) => migrate::run(options),
    }
}
