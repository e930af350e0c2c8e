//! `muster clean-up` and `muster release`: the last step of an uninstall.

use super::flags::KindFlags;
use super::kubectl::Server;
use super::output::{self, inert};
use super::process::{self, Result};
use crate::cluster::Client;
use crate::cluster::permit::Permit;
use crate::operator::release;
use crate::operator::release::plan::Goal;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Options {
    /// Only says what it would do. This works while Muster runs.
    #[arg(long)]
    dry_run: bool,
    /// Where to look for the Lease of a Muster that still runs. The default is every namespace.
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    kinds: KindFlags,
    #[command(flatten)]
    server: Server,
}

pub fn run(options: Options, mut goal: Goal) -> Result {
    let settings = Settings { kinds: options.kinds.kinds()?, ..Settings::default() };
    process::block_on(async {
        let client = Client::connect(&options.server.overrides(), release::NEEDED).await?;
        // A reader that has gone away is no reason to stop halfway.
        let say = |line: String| drop(output::print(format!("{}\n", inert(&line))));
        if !options.dry_run {
            match release::ensure_absent(&client, &options.namespace.unwrap_or_default()).await {
                Err(release::Error::Kueue(sign)) if goal == Goal::CleanUp => {
                    say(format!("{sign}, so the finalizers are left to it"));
                    goal = Goal::LeaveToKueue;
                }
                absent => absent?,
            }
        }
        Ok(release::run(&client.under(Permit::default())?, &settings, goal, options.dry_run, say).await?)
    })
}
