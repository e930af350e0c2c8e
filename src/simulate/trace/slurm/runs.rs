//! The rows of `sacct` that stand for a run, with their times, their queue and their pods.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use super::columns::{COMMAND, Columns, Length};
use super::site::Site;
use super::tres::{self, Unmatched};
use crate::engine::units::Time;
use crate::simulate::spelling::{listed, quoted};
use crate::simulate::trace::jobs::Pods;
use crate::simulate::trace::numbers::Numbers;
use crate::simulate::trace::sheet::{Cells, Sheet};
use crate::simulate::trace::times::{self, Submissions};

const NUMBERS: Numbers = Numbers { point_may_group: true };

pub struct Run {
    /// With its cluster, if the rows name one.
    pub id: String,
    pub line: u64,
    pub queue: String,
    pub sets: Rc<[Pods]>,
    /// When no hold, dependency or begin time kept it back any more.
    pub eligible: Time,
    pub start: Time,
    pub length: Duration,
    pub limit: Option<Duration>,
    /// The first word of it, in upper case.
    pub state: Option<String>,
}

pub struct Runs {
    /// Their times count from `origin`.
    pub all: Vec<Run>,
    pub origin: Time,
    pub notes: Vec<String>,
}

struct Reader<'a> {
    columns: Columns,
    site: &'a Site,
    runs: Vec<Run>,
    /// For each run, when it became eligible and when it started, and then when it ended if a column has that.
    instants: Submissions,
    /// By the text of their cells.
    sets: HashMap<String, Rc<[Pods]>>,
    unmatched: Unmatched,
    homeless: BTreeSet<String>,
    unstarted: usize,
    unended: usize,
}

fn is_blank(text: &str) -> bool {
    ["", "unknown", "none"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// `[DD-[HH:]]MM:SS`, or a bare number of some unit.
fn span(text: &str, unit: u32) -> Result<Duration, String> {
    match text.matches(':').count() {
        0 => Ok(times::span(text, NUMBERS)? * unit),
        1 => match text.split_once('-') {
            Some((days, rest)) => times::span(&format!("{days}-00:{rest:0>5}"), NUMBERS),
            None => times::span(&format!("00:{text:0>5}"), NUMBERS),
        },
        _ => times::span(text, NUMBERS),
    }
}

fn limit(text: &str) -> Result<Option<Duration>, String> {
    match ["unlimited", "partition_limit", "invalid"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        true => Ok(None),
        false => Ok(Some(span(text, 60)?).filter(|limit| !limit.is_zero())),
    }
}

pub fn read(mut sheet: Sheet, site: &Site) -> Result<Runs, String> {
    let columns = Columns::of(&mut sheet, site.maps_partitions())?;
    let (runs, instants, sets, unmatched, homeless) = Default::default();
    let mut reader = Reader { columns, site, runs, instants, sets, unmatched, homeless, unstarted: 0, unended: 0 };
    let advice = format!("; a name or a comment may hold the separator or a line break, so run {COMMAND}");
    sheet.rows(&advice, |cells| reader.add(cells))?;
    let Reader { columns, mut runs, instants, unmatched, homeless, unstarted, unended, .. } = reader;
    if !homeless.is_empty() {
        return Err(format!(
            "no ClusterQueue is named after {}; pass --map account:NAME=QUEUE or --map partition:NAME=QUEUE, \
             or --map 'account:*=QUEUE' for all that have none",
            listed(&homeless)
        ));
    }
    let (origin, times) = instants.resolve().map_err(|(line, fault)| sheet.blame(line, columns.submit, &fault))?;
    let each = if matches!(columns.length, Length::End(_)) { 3 } else { 2 };
    for (run, times) in runs.iter_mut().zip(times.chunks(each)) {
        (run.eligible, run.start) = (times[0], times[1]);
        run.length = times.get(2).map_or(run.length, |end| end.since(run.start));
    }
    let (resources, types) = (listed(&unmatched.resources), listed(&unmatched.types));
    let notes = [
        (
            unstarted > 0,
            format!("{unstarted} job(s) or array(s) never started, and are left out for lack of a duration"),
        ),
        (
            unended > 0,
            format!("{unended} job(s) still ran, and are left out; the column Elapsed has their time so far"),
        ),
        (!resources.is_empty(), format!("no queue has quota for {resources}, so jobs run without; see --map")),
        (!types.is_empty(), format!("no flavor is named after the type in {types}, so jobs take any; see --map")),
        (
            unmatched.has_types && columns.requested.is_none(),
            "without the column ReqTRES, jobs take any type of device, whichever they got".into(),
        ),
        (
            columns.eligible.is_none(),
            "without the column Eligible, time held or behind a dependency counts as waiting".into(),
        ),
    ];
    Ok(Runs { all: runs, origin, notes: notes.into_iter().filter_map(|(is_so, note)| is_so.then_some(note)).collect() })
}

impl Reader<'_> {
    fn add(&mut self, cells: &Cells) -> Result<(), String> {
        let Columns { id, account, partition, submit, eligible, start, length, state, cluster, .. } = self.columns;
        let text = |column: Option<usize>| column.map_or("", |column| cells.text(column));
        let is_step = |id: &str| match id.starts_with(|first: char| first.is_ascii_digit()) {
            true => Ok(id.contains('.')),
            false => Err("is not the ID of a job".to_owned()),
        };
        if cells.required(id, is_step)? {
            return Ok(());
        }
        // Some releases give a job that is cancelled while it waits a start, but nothing to hold.
        if is_blank(cells.text(start)) || cells.text(self.columns.tres).is_empty() {
            self.unstarted += 1;
            return Ok(());
        }
        let (elapsed, end) = match length {
            Length::Elapsed(column) => (cells.required(column, |text| span(text, 1))?, None),
            Length::End(column) if is_blank(cells.text(column)) => {
                self.unended += 1;
                return Ok(());
            }
            Length::End(column) => (Duration::ZERO, Some(column)),
        };
        let eligible = eligible.filter(|column| !is_blank(cells.text(*column))).unwrap_or(submit);
        for column in [eligible, start].into_iter().chain(end) {
            cells.required(column, |text| match text.contains(':') && !text.contains(['-', '/', '.']) {
                true if !text.split([' ', ',']).any(|word| word.len() == 4 && word.parse::<u16>().is_ok()) => {
                    Err("has no whole date; run sacct without SLURM_TIME_FORMAT".into())
                }
                _ => self.instants.add(text, NUMBERS, cells.line),
            })?;
        }
        let [account, partition] = [account, partition].map(|column| text(column).to_lowercase());
        let queue = self.site.queue(&account, &partition).unwrap_or_else(|| {
            let (kind, name) =
                if self.columns.account.is_some() { ("account", &account) } else { ("partition", &partition) };
            self.homeless.insert(format!("the {kind} {}", quoted(name)));
            String::new()
        });
        let run = Run {
            id: if cluster.is_some() { format!("{}/{}", text(cluster), cells.text(id)) } else { cells.text(id).into() },
            line: cells.line,
            queue,
            sets: self.sets(cells)?,
            eligible: Time::default(),
            start: Time::default(),
            length: elapsed,
            limit: cells.optional(self.columns.limit, limit)?.flatten(),
            state: text(state).split([' ', '+']).next().filter(|word| !word.is_empty()).map(str::to_uppercase),
        };
        self.runs.push(run);
        Ok(())
    }

    fn sets(&mut self, cells: &Cells) -> Result<Rc<[Pods]>, String> {
        let Columns { tres: held, requested, nodes, .. } = self.columns;
        let key: String =
            [Some(held), requested, nodes].iter().flatten().flat_map(|at| [cells.text(*at), "\r"]).collect();
        if let Some(known) = self.sets.get(&key) {
            return Ok(known.clone());
        }
        let asked = cells.optional(requested, tres::read)?.unwrap_or_default();
        let stated =
            cells.optional(nodes, |text| tres::amount(text, false).ok_or("is not a number of nodes".into()))?;
        let sets: Rc<[Pods]> = Rc::from(cells.required(held, |text| {
            let held = tres::read(text)?;
            let nodes = held.get("node").copied().or(stated).map_or(1, |nodes| nodes.millis() / 1000);
            let nodes = i32::try_from(nodes.max(1)).map_err(|_| "has too many nodes")?.unsigned_abs();
            tres::pods(&held, &asked, nodes, self.site, &mut self.unmatched)
        })?);
        self.sets.insert(key, sets.clone());
        Ok(sets)
    }
}
