//! What `explain`, `status` and `ui` share: their way to the cluster, and how an answer is printed once or on each change.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::flags::{KindFlags, RuleFlags};
use super::kubectl::{Connection, Session};
use super::output;
use super::process::Result;
use super::terminal::Page;
use crate::api::keys::MUSTER;
use crate::api::published_settings::PublishedSettings;
use crate::api::{Body, Key};
use crate::cluster::{Client, Failure};
use crate::inspect::inquiry::Inquirer;
use crate::inspect::shell::Shell;
use crate::inspect::view::{Reader, Snapshot};
use crate::inspect::{Inspector, leader};
use crate::operator::Clock;
use crate::settings::Settings;
use crate::settings::choices::{Choices, Flags};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
#[command(mut_arg("fair_sharing", |flag| flag.hide(true)))]
#[command(mut_arg("kinds", |flag| flag.help("Describes further kinds, or turns some off [default: as published, or else all that Muster ships]")))]
pub struct Source {
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten, next_help_heading = "Flags of the operator, which win over the settings that it has published")]
    rules: RuleFlags,
    #[command(flatten)]
    kinds: KindFlags,
}

impl Source {
    /// Connects, and finds the settings: those that the leader has published, with the flags laid over them.
    pub async fn open(&self) -> Result<(Settings, Session)> {
        let given = self.kinds.given()?.with(self.rules.flags()).choices;
        // Without published settings, the status of ClusterQueues shows whether fair sharing is on.
        let guess = Choices { flags: Flags { fair_sharing: Some(true), ..Flags::default() }, configuration: None };
        let guessed = Settings { kinds: self.kinds.kinds_with_optional()?, ..given.clone().over(guess).settings()? };
        let session = self.connection.connect().await?;
        let published = published(&session.own_client()).await?;
        let Some(published) = published else { return Ok((guessed, session)) };
        let settings = given.over(published).settings().map_err(|fault| {
            format!("cannot use the settings that Muster has published; use its version, or pass --config. {fault}")
        })?;
        Ok((settings, session))
    }

    /// The namespace whose work is listed, or the empty one for all.
    pub fn scope<'a>(&self, session: &'a Session) -> &'a str {
        if self.connection.all_namespaces { "" } else { &session.namespace }
    }
}

/// `None` if there are none, or if the caller may not see them.
async fn published(client: &Client) -> Result<Option<Choices>> {
    match client.get::<PublishedSettings>(PublishedSettings::KIND, &Key::cluster(MUSTER)).await {
        Ok(object) => Ok(object.as_ref().map(Choices::published).transpose()?),
        Err(Failure::Refused(..)) => Ok(None),
        Err(failure) => Err(format!("cannot read the published settings: {failure}").into()),
    }
}

/// Follows the cluster for one person.
pub struct Lookout {
    pub inspector: Inspector,
    client: Client,
    namespace: String,
    shell: Shell,
}

impl Lookout {
    pub async fn start(source: &Source, session: &Session, settings: Settings) -> Result<Self> {
        let (client, namespace) = (session.own_client(), session.namespace.clone());
        let inspector = Inspector::start(client.clone(), &namespace, settings).await?;
        Ok(Self { inspector, client, namespace, shell: source.connection.shell() })
    }

    /// With the way to ask the operator, for someone who does not see enough.
    pub async fn look(&mut self) -> (Snapshot, Option<Inquirer>) {
        let ((), outage) = tokio::join!(self.inspector.read_record(), leader::outage(&self.client, &self.namespace));
        let reader = Reader { shell: self.shell.clone(), ..Reader::default() };
        let snapshot = Snapshot { outage, reader, ..self.inspector.snapshot() };
        let caveat = snapshot.access.partial_caveat();
        let inquirer = Inquirer::new(&self.client, &self.namespace, &snapshot.cache, caveat, &self.shell);
        (snapshot, inquirer)
    }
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
