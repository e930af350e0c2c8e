//! What `explain`, `status` and `ui` share: their way to the cluster, and how an answer is printed once or on each change.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::flags::{KindFlags, RuleFlags};
use super::kubectl::{Connection, Session};
use super::output;
use super::process::Result;
use super::terminal::Page;
use crate::cluster::Client;
use crate::inspect::Inspector;
use crate::operator::Clock;
use crate::settings::Settings;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
// Whether fair sharing is on shows in the status of ClusterQueues.
#[command(mut_arg("fair_sharing", |flag| flag.hide(true)))]
#[command(mut_arg("kinds", |flag| flag.help("Describes further kinds, or turns some off [default: all that Muster ships are on]")))]
pub struct Source {
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten, next_help_heading = "Flags of the operator, if it has others than these defaults")]
    rules: RuleFlags,
    #[command(flatten)]
    kinds: KindFlags,
}

impl Source {
    pub fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            rules: self.rules.rules(Some(true)),
            kinds: self.kinds.kinds_with_optional()?,
            ..Settings::default()
        })
    }

    /// The namespace whose work is listed, or the empty one for all.
    pub fn scope<'a>(&self, session: &'a Session) -> &'a str {
        if self.connection.all_namespaces { "" } else { &session.namespace }
    }
}

pub async fn read(session: &Session, settings: Settings) -> Result<Inspector> {
    let client = Client::over(session.client.clone(), session.config.clone());
    Ok(Inspector::start(client, &session.namespace, settings).await?)
}

/// How long to rest after a look that began then, so that a large cluster keeps a core busy for a fifth of the time at most.
pub fn pause_after(began: Instant) -> Duration {
    (began.elapsed() * 4).max(Duration::from_secs(1))
}

pub fn nothing_waits(scope: &str) -> String {
    match scope {
        "" => "Nothing waits.".into(),
        _ => format!("Nothing waits in the namespace {scope}. Pass -A to look in all."),
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
    Wide,
}

#[derive(clap::Args)]
pub struct Printer {
    /// Prints data for programs, or text that leaves nothing out.
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    /// Goes on, and prints the answer again whenever it changes.
    #[arg(short, long)]
    watch: bool,
    #[arg(skip)]
    last: Option<String>,
}

impl Printer {
    /// Prints an answer unless it is the last one again. Says whether another is wanted.
    pub fn print(&mut self, answer: &impl Serialize, draw: impl FnOnce(&mut Page)) -> Result<bool> {
        let json = output::json(answer)?;
        let redraws = self.watch && io::stdout().is_terminal() && output::has_colour(&io::stdout());
        let is_text = !matches!(self.output, Some(Format::Json | Format::Yaml));
        if self.last.as_ref() == Some(&json) && !(redraws && is_text) {
            return Ok(true);
        }
        let text = match self.output {
            Some(Format::Json) => json.clone(),
            Some(Format::Yaml) => {
                format!("{}{}", if self.watch { "---\n" } else { "" }, serde_saphyr::to_string(answer)?)
            }
            wide => {
                let mut page = Page::new(wide.is_some(), Clock::Wall.now());
                draw(&mut page);
                let lead = if redraws { CLEAR_SCREEN } else { self.last.as_ref().map_or("", |_| "\n") };
                format!("{lead}{}", page.finish())
            }
        };
        self.last = Some(json);
        Ok(output::print(text)? && self.watch)
    }
}
