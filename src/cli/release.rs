//! `muster clean-up` and `muster release`: the last step of an uninstall.

use std::io::{self, Write};

use super::kubectl::inert;
use crate::cluster::client::{Client, ConnectError};
use crate::cluster::permit::Permit;
use crate::operator::release::{self, plan::Goal};

#[derive(clap::Args)]
pub struct Options {
    /// Only says what it would do. This works while Muster runs.
    #[arg(long)]
    dry_run: bool,
    /// Where to look for the Lease of a Muster that still runs. The default is every namespace.
    #[arg(long)]
    namespace: Option<String>,
    #[command(flatten)]
    kinds: super::kinds::Options,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kinds(#[from] super::kinds::Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Release(#[from] release::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
}

pub fn run(options: Options, mut goal: Goal) -> Result<(), Error> {
    options.kinds.install()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = Client::connect(release::NEEDED).await?;
        // A reader that has gone away is no reason to stop halfway.
        let say = |line: String| drop(writeln!(io::stdout(), "{}", inert(&line)));
        if !options.dry_run {
            match release::ensure_absent(&client, &options.namespace.unwrap_or_default()).await {
                Err(release::Error::Kueue(sign)) if goal == Goal::CleanUp => {
                    say(format!("{sign}, so the finalizers are left to it"));
                    goal = Goal::LeaveToKueue;
                }
                absent => absent?,
            }
        }
        Ok(release::run(&client.under(Permit::default())?, goal, options.dry_run, say).await?)
    })
}
