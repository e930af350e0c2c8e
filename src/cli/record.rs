//! What `history`, `usage` and `export` share: choosing runs from the record, and saying how far it can be trusted.

use std::collections::HashSet;
use std::io::{self, Write};

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Span, SpanRelativeTo, Timestamp};

use super::output::inert;
use super::pages::list_if_allowed;
use super::process::Result;
use crate::api::history::{Outcome, RunBatch, RunId, RunRecord, WholeBatch};
use crate::api::{Body, Stamp, Uid};
use crate::cluster::decoded::Decoded;
use crate::engine::units::Time;
use crate::operator::Clock;
use crate::simulate::trace;

pub const FORBIDDEN: &str = "you may not list runbatches.muster.dev, which tell of every namespace; ask for the ClusterRole muster-view-history";
const MONTHS: &str = "january february march april may june july august september october november december";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Clone, Default, clap::Args)]
pub struct Filter {
    /// From when, as an age such as 12h or 7d, or a time such as 2030-01-31 or 2030-01-31T18:00+01:00. UTC is the default.
    #[arg(long, value_name = "TIME", value_parser = instant)]
    pub since: Option<Time>,
    /// Until when, in the same forms. That instant is not included.
    #[arg(long, value_name = "TIME", value_parser = instant)]
    pub until: Option<Time>,
    /// Only these ClusterQueues, or LocalQueues as NAMESPACE/NAME.
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    pub queue: Vec<String>,
    /// Only these outcomes: Succeeded, Failed, Finished, Deleted, TimedOut, Preempted, Moved, Evicted or Running.
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = outcome)]
    pub outcome: Vec<Outcome>,
    #[arg(skip)]
    pub namespace: Option<String>,
}

fn outcome(text: &str) -> Result<Outcome> {
    let known = || <Outcome as strum::VariantNames>::VARIANTS.join(", ");
    Ok(text.trim().replace(['-', '_', ' '], "").parse().map_err(|_| format!("it must be one of {}", known()))?)
}

pub fn instant(text: &str) -> Result<Time> {
    let text = text.trim();
    let civil = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    if let Some(at) = text.parse::<Timestamp>().ok().or_else(civil) {
        return Ok(Time(at.as_millisecond()));
    }
    let age =
        text.to_lowercase().parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let age =
        age.map_err(|_| "write an age such as 90m, 12h or 7d, or a time such as 2030-01-31 or 2030-01-31T18:00+01:00")?;
    Ok(Clock::Wall.now().shifted(-(age.abs().as_millis() as i64)))
}

impl Filter {
    pub fn check(&self) -> Result {
        match self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            true => Err("--since is not before --until".into()),
            false => Ok(()),
        }
    }

    fn overlaps(&self, start: Stamp, end: Stamp) -> bool {
        self.since.is_none_or(|since| end.max(start) >= since.into())
            && self.until.is_none_or(|until| start.time() < until)
    }

    pub fn takes(&self, RunRecord { namespace, local_queue, run, .. }: &RunRecord) -> bool {
        let is_its = |queue: &String| match queue.trim().to_lowercase().split_once('/') {
            Some(local) => local == (namespace, local_queue),
            None => queue.trim().eq_ignore_ascii_case(&run.cluster_queue),
        };
        self.overlaps(run.started, run.ended)
            && self.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
            && (self.queue.is_empty() || self.queue.iter().any(is_its))
            && (self.outcome.is_empty() || self.outcome.contains(&run.outcome))
    }
}

#[derive(Default)]
pub struct Reading {
    /// Every run that ended after this is there. `None` if none is.
    pub complete_since: Option<Stamp>,
    pub faults: Vec<String>,
    pub seen: HashSet<(Uid, RunId)>,
}

/// Hands over each run once, roughly by their ends. `None` if the caller may not read them.
pub async fn read(client: &kube::Client, filter: &Filter, mut take: impl FnMut(RunRecord)) -> Result<Option<Reading>> {
    let (mut reading, mut lost_until) = (Reading::default(), None);
    let each = |batch: Decoded<WholeBatch>| {
        let name = batch.meta.name.clone();
        let runs = batch.into_object_of(RunBatch::KIND).and_then(|batch| {
            let spec = &batch.body.spec;
            reading.complete_since.get_or_insert(spec.after);
            lost_until = lost_until.max(spec.lost_until);
            if filter.overlaps(spec.first_start, spec.last_end) { batch.body.unpack() } else { Ok(Vec::new()) }
        });
        let runs = runs.unwrap_or_else(|why| {
            reading.faults.push(format!("the RunBatch {name} is left out, as it cannot be read: {why}"));
            Vec::new()
        });
        runs.into_iter().filter(|run| filter.takes(run) && reading.seen.insert(run.id())).for_each(&mut take);
    };
    let listed = list_if_allowed(client, RunBatch::KIND, "", each).await?;
    reading.complete_since = reading.complete_since.max(lost_until);
    Ok(listed.ok().map(|()| reading))
}

impl Reading {
    /// On standard error, so that the data stays clean.
    pub fn print_notes(&self, filter: &Filter) {
        let note = match self.complete_since {
            None => Some("no run is recorded: none has ended, or Muster keeps no history".into()),
            Some(at) => (filter.since < Some(at.time())).then(|| format!("the record is complete since {at}")),
        };
        self.faults.iter().chain(&note).for_each(|note| _ = writeln!(io::stderr(), "note: {}", inert(note)));
    }
}

/// A name that a spreadsheet would take for a formula, a number, a date or a truth gets an apostrophe.
pub fn as_text(name: &str) -> String {
    let (cell, lower) = (trace::inert(name), name.to_lowercase());
    let word = lower.trim_end_matches(|letter: char| !letter.is_alphabetic());
    let is_date = word.len() >= 3 && word.len() < lower.len() && MONTHS.split(' ').any(|month| month.starts_with(word));
    let is_value =
        is_date || cell.starts_with(|first: char| first.is_ascii_digit()) || ["true", "false"].contains(&&*lower);
    if is_value { format!("'{cell}") } else { cell }
}

pub fn csv(rows: impl IntoIterator<Item = Vec<String>>) -> Result<Vec<u8>> {
    let mut out = csv::Writer::from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| out.write_record(row))?;
    Ok(out.into_inner().map_err(|error| error.into_error())?)
}

/// To a millionth of an hour, which is a few milliseconds.
pub fn rounded(hours: f64) -> f64 {
    (hours * 1e6).round() / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_in_a_spreadsheet() {
        for name in ["=1+1", "-2", "@a", "007", "1e5", "2030-01", "mar-1", "sept2", "TRUE"] {
            assert_eq!(as_text(name), format!("'{name}"));
        }
        for name in ["march", "marketing-1", "job/1", "h100", ""] {
            assert_eq!(as_text(name), name);
        }
    }

    #[test]
    fn a_time_is_a_date_or_an_age() {
        for text in ["1970-01-02", "1970-01-02 00:00", " 1970-01-02T01:00+01:00", "1970-01-02t00:00:00z"] {
            assert_eq!(instant(text).unwrap(), Time(86_400_000), "{text}");
        }
        for text in ["2d", "48H", "2 days ago", "1d 24h"] {
            let then = instant(text).unwrap();
            assert_eq!(Clock::Wall.now().since(then).as_secs() / 3600, 48, "{text}");
        }
        for text in ["", "12", "01/02/2030", "1mo", "2030-02-30"] {
            assert!(instant(text).is_err(), "{text}");
        }
    }
}
