//! What `explain`, `status` and `ui` share: their way to the cluster, and how an answer is printed once or on each change.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::kubectl::{self, Connection, Session};
use super::terminal::Page;
use crate::cluster::client::Client;
use crate::engine::units::Time;
use crate::inspect::Inspector;

/// Whatever went wrong, in words for one line.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(clap::Args)]
#[group(id = "source")]
// Whether fair sharing is on shows in the status of ClusterQueues.
#[command(mut_arg("fair_sharing", |flag| flag.hide(true)))]
#[command(mut_arg("kinds", |flag| flag.help("Describes further kinds, or turns some off [default: all that Muster ships are on]")))]
pub struct Source {
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten, next_help_heading = "Flags of the operator, if it has others than these defaults")]
    rules: super::rules::Options,
    #[command(flatten)]
    kinds: super::kinds::Options,
}

impl Source {
    /// This comes before any object is read.
    pub async fn connect(&self) -> Result<Session, Failure> {
        self.kinds.install_with_optional()?;
        Ok(self.connection.connect().await?)
    }

    pub async fn read(&self, session: &Session) -> Result<Inspector, Failure> {
        let client = Client::over(session.client.clone(), session.config.clone());
        Ok(Inspector::start(client, &session.namespace, self.rules.with_fair_sharing(Some(true))).await?)
    }

    /// The namespace whose work is listed, or the empty one for all.
    pub fn scope<'a>(&self, session: &'a Session) -> &'a str {
        if self.connection.all_namespaces { "" } else { &session.namespace }
    }
}

pub fn block_on(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}

/// How long to rest after a look that began then, so that a large cluster keeps a core busy for a fifth of the time at most.
pub fn pause_after(began: Instant) -> Duration {
    (began.elapsed() * 4).max(Duration::from_secs(1))
}

pub fn now() -> Time {
    Time(k8s_openapi::jiff::Timestamp::now().as_millisecond())
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
    Wide,
}

#[derive(clap::Args)]
#[group(id = "printing")]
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
    pub fn print(&mut self, answer: &impl Serialize, draw: impl FnOnce(&mut Page)) -> Result<bool, Failure> {
        let json = serde_json::to_string_pretty(answer)?;
        let redraws = self.watch && io::stdout().is_terminal() && kubectl::has_colour();
        let is_text = !matches!(self.output, Some(Format::Json | Format::Yaml));
        if self.last.as_ref() == Some(&json) && !(redraws && is_text) {
            return Ok(true);
        }
        let text = match self.output {
            Some(Format::Json) => format!("{}\n", kubectl::inert_json(&json)),
            Some(Format::Yaml) => {
                format!("{}{}", if self.watch { "---\n" } else { "" }, serde_saphyr::to_string(answer)?)
            }
            wide => {
                let mut page = Page::new(wide.is_some(), kubectl::has_colour(), now());
                draw(&mut page);
                let lead = if redraws { "\x1b[H\x1b[2J" } else { self.last.as_ref().map_or("", |_| "\n") };
                format!("{lead}{}", page.finish())
            }
        };
        self.last = Some(json);
        Ok(kubectl::print(text)? && self.watch)
    }
}
