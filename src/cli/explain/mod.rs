//! `muster explain`: why work waits, or what would become of a manifest.

mod find;
mod manifest;
mod text;

use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;

use super::inspect::{self, Printer, Source};
use super::process::{self, Result};
use crate::inspect::answers::Explanation;
use crate::inspect::subject;
use crate::inspect::submit::add_claims;
use find::Catalogue;

/// Each answer may list all running work, so a whole backlog is left to `status`.
const MOST_UNASKED: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// TYPE/NAME, TYPE NAME or NAME, such as job/train [default: the first 20 that wait in the namespace]
    #[arg(value_name = "WORK", conflicts_with_all = ["filename", "all_namespaces"])]
    work: Vec<String>,
    /// A manifest to ask about without submitting it, a directory of them, or - for standard input.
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
    },
}

pub fn run(Options { work, filename, mut printer, source }: Options) -> Result {
    let (asked, objects) = (find::parse(&work)?, manifest::read(&filename)?);
    process::block_on(async {
        let (settings, mut session) = source.open().await?;
        let files = manifest::sort(objects, settings.kinds)?;
        let manifests = manifest::place(files.work, source.connection.namespace.as_deref(), &mut session.namespace)?;
        let catalogue = Catalogue::read(&session).await?;
        let (mut inspector, is_for_all) = (None, asked.is_empty() && manifests.is_empty());
        loop {
            // These come before the cluster is read, which then has all that they have.
            let (mut subjects, mut notes) = (Vec::new(), files.notes.clone());
            for asked in &asked {
                subjects.push(catalogue.find(asked).await?);
            }
            for manifest in &manifests {
                subjects.push(manifest::try_out(&catalogue, manifest, &mut notes).await?);
            }
            let inspector = match &mut inspector {
                Some(inspector) => inspector,
                None => inspector.insert(inspect::read(&session, settings).await?),
            };
            let (began, mut snapshot) = (Instant::now(), inspector.snapshot());
            add_claims(&mut snapshot, &files.claims, &session.namespace)?;
            let (mut all, left_out) = match is_for_all {
                true => subject::explain_waiting(snapshot, source.scope(&session), MOST_UNASKED),
                false => (subject::explain(snapshot, &subjects)?, 0),
            };
            notes.dedup();
            all.iter_mut().take(1).for_each(|first| first.notes.append(&mut notes));
            let answer = match &all[..] {
                [one] if subjects.len() == 1 => Answer::One(one),
                items => Answer::List { items, remaining_item_count: left_out },
            };
            if !printer.print(&answer, |page| text::draw(page, &all, left_out, source.scope(&session)))? {
                return Ok(());
            }
            inspector.follow(inspect::pause_after(began)).await;
        }
    })
}
