//! The command line.

mod crds;
mod health;
mod kinds;
mod lead;
mod release;
mod rules;
mod run;
mod webhooks;

use std::process::ExitCode;

use clap::Parser;

/// Decides when batch work may start on a shared Kubernetes cluster.
#[derive(Parser)]
#[command(name = "muster", version)]
enum Command {
    /// Runs the operator against the cluster that KUBECONFIG names, or the one it runs in.
    Run(run::Options),
    /// Prints the CustomResourceDefinitions, ready for `kubectl apply -f -`.
    Crds(crds::Options),
    /// Prints the configurations that register the admission webhook, ready for `kubectl apply -f -`.
    Webhooks(webhooks::Options),
    /// Lets all waiting work start and removes the finalizers, once Muster has been stopped for good.
    Release(release::Options),
}

/// Runs the command that the process's arguments name. A failure is one line on standard error.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(options) => run::run(options).map_err(|error| error.to_string()),
        Command::Crds(options) => crds::run(options).map_err(|error| error.to_string()),
        Command::Webhooks(options) => webhooks::run(options).map_err(|error| error.to_string()),
        Command::Release(options) => release::run(options).map_err(|error| error.to_string()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("muster: {}", error.replace('\n', " "));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
