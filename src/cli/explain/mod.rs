//! `muster explain`: how work stands and why, or what a manifest would do.

mod edits;
mod manifest;
mod text;

use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;
use serde_json::Value;

use super::find::{self, Asked, Catalogue};
use super::inspect::{self, Lookout, Printer, Source};
use super::kubectl::Session;
use super::process::{self, Result};
use crate::inspect::answers::Explanation;
use crate::inspect::subject::{self, Subject};
use crate::inspect::submit::{add_claims, edit};
use crate::inspect::what_if::{self, Effect};
use crate::settings::Settings;

/// Each answer may list all running work, so a whole backlog is left to `status`.
const MOST_UNASKED: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// TYPE/NAME, TYPE NAME or NAME, such as job/train [default: the first 20 that wait in the namespace]
    #[arg(value_name = "WORK", conflicts_with_all = ["filename", "all_namespaces"])]
    work: Vec<String>,
    /// A manifest of work or of edited queues to ask about without applying it, a directory of them, or - for standard input.
    #[arg(short, long, value_name = "FILE", conflicts_with = "all_namespaces")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    printer: Printer,
    #[command(flatten)]
    source: Source,
}

/// As with kubectl, one object by name gives one answer, and all else a list.
#[derive(Serialize)]
#[serde(untagged)]
enum Answer<'a> {
    One(&'a Explanation),
    #[serde(rename_all = "camelCase")]
    List {
        items: &'a [Explanation],
        remaining_item_count: usize,
        outage: Option<&'a String>,
        /// Set if the manifest edits queues.
        #[serde(skip_serializing_if = "Option::is_none")]
        effects: Option<&'a [Effect]>,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        notes: &'a [String],
    },
}

pub fn run(options: Options) -> Result {
    let (asked, objects) = (find::parse(&options.work)?, manifest::read(&options.filename)?);
    process::block_on(async {
        let (settings, mut session) = options.source.open().await?;
        let outcome = answer(options, asked, objects, settings, &mut session).await;
        if outcome.is_err() {
            session.warn_of_outage().await;
        }
        outcome
    })
}

async fn answer(
    Options { filename, mut printer, source, .. }: Options,
    asked: Vec<Asked>,
    objects: Vec<Value>,
    settings: Settings,
    session: &mut Session,
) -> Result {
    let (files, flag) = (manifest::sort(objects, settings.kinds)?, source.connection.namespace.as_deref());
    let edited = manifest::place(files.edits, flag, &mut session.namespace.clone())?;
    let manifests = manifest::place(files.work, flag, &mut session.namespace)?;
    let catalogue = Catalogue::read(session).await?;
    let (mut lookout, is_for_all) = (None, asked.is_empty() && filename.is_empty());
    loop {
        // These come before the cluster is read, which then has all that they have.
        let (mut subjects, mut edits, mut notes) = (Vec::new(), Vec::new(), files.notes.clone());
        for asked in &asked {
            subjects.push(catalogue.find(asked).await?);
        }
        for manifest in &manifests {
            subjects.push(manifest::try_out(&catalogue, manifest, &mut notes).await?);
        }
        let lookout = match &mut lookout {
            Some(lookout) => lookout,
            None => lookout.insert(Lookout::start(&source, session, settings).await?),
        };
        let ((mut snapshot, inquirer), began) = (lookout.look().await, Instant::now());
        for subject in &mut subjects {
            if let Some(name) = subject::unknown_name(&snapshot, subject)
                && let Some(lineage) = catalogue.namesake(name).await?
            {
                *subject = Subject::Stored(lineage);
            }
        }
        if !edited.is_empty() && !snapshot.access.is_whole() {
            let unseen = format!("you may not list {} everywhere", snapshot.access.unseen().join(", "));
            notes.push(format!("The answer is as if the manifest edited no queue, since {unseen}"));
            manifests.first().ok_or(format!("what an edit does depends on all work, and {unseen}"))?;
        }
        for manifest in edited.iter().filter(|_| snapshot.access.is_whole()) {
            edits.push(edits::try_out(session, manifest, &mut notes).await?);
        }
        let before = (!edits.is_empty()).then(|| snapshot.clone());
        edit(&mut snapshot, &edits)?;
        let effects = before.map(|before| what_if::effects(before, snapshot.clone()));
        add_claims(&mut snapshot, &files.claims, &session.namespace)?;
        let outage = snapshot.outage.clone();
        let (mut all, left_out) = match is_for_all {
            true => subject::explain_waiting(snapshot, source.scope(session), MOST_UNASKED),
            false if subjects.is_empty() => (Vec::new(), 0),
            false => (subject::explain(snapshot, &subjects)?, 0),
        };
        if let Some(inquirer) = inquirer {
            inquirer.improve(&mut all).await;
        }
        subject::drop_what_is_done(&subjects, &mut all);
        notes.dedup();
        all.iter_mut().take(1).for_each(|first| first.notes.append(&mut notes));
        let (outage, effects) = (outage.as_ref(), effects.as_deref());
        let answer = match &all[..] {
            [one] if subjects.len() == 1 && effects.is_none() => Answer::One(one),
            items => Answer::List { items, remaining_item_count: left_out, outage, effects, notes: &notes },
        };
        let goes_on = printer.print(&answer, |page| {
            if is_for_all {
                page.warn_above_list(outage)
            } else {
                page.warn(outage)
            }
            effects.inspect(|effects| edits::draw(page, effects, &notes, !all.is_empty()));
            if is_for_all || !all.is_empty() {
                text::draw(page, &all, left_out, source.scope(session));
            }
        });
        if !goes_on? {
            return Ok(());
        }
        lookout.inspector.follow(inspect::pause_after(began)).await;
    }
}
