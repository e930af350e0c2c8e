//! Reads the rows of a trace in Muster's own form. A job has one, or one for each of its pod sets.

use std::collections::HashMap;
use std::time::Duration;

use super::header::Header;
use super::jobs::{Demand, Known, MOST_POD_SETS, Pods, Row, Trace};
use super::numbers::{Numbers, has_decimal_comma};
use super::sheet::{Cells, Sheet};
use super::times::{self, Submissions};
use super::topology;
use crate::engine::units::{Amount, Priority, Resources, Time};
use crate::simulate::spelling::quoted;

const FEWEST_BYTES: Amount = Amount::units(1 << 20);

struct Reader<'a> {
    header: &'a Header,
    numbers: Numbers,
    has_decimal_comma: bool,
    trace: Trace,
    submissions: Submissions,
    /// By the text of their cells, so that each is parsed once.
    demands: HashMap<String, usize>,
    /// The jobs that name their pod sets, each with its index, and their places here by name, queue and submission.
    gathered: Vec<(usize, Demand)>,
    places: HashMap<[String; 3], usize>,
}

pub fn read(sheet: &Sheet) -> Result<Trace, String> {
    let header = Header::of(sheet)?;
    // Spreadsheets separate by semicolons where the comma is the decimal mark.
    let point_may_group = sheet.separator == b';';
    let mut reader = Reader::of(sheet, &header, Numbers { point_may_group })?;
    if reader.has_decimal_comma && !point_may_group {
        drop(reader);
        reader = Reader::of(sheet, &header, Numbers { point_may_group: true })?;
    }
    let Reader { mut trace, submissions, gathered, .. } = reader;
    let mut known = Known::default();
    for (row, demand) in gathered {
        trace.rows[row].demand = known.index(&mut trace.demands, demand);
    }
    let (origin, times) = submissions.resolve().map_err(|(line, fault)| sheet.blame(line, header.submit, &fault))?;
    trace.origin = origin;
    trace.rows.iter_mut().zip(times).for_each(|(row, at)| row.submit = at);
    trace.notes = header.notes.clone();
    trace.notes.extend(header.resources.iter().filter(|(_, it)| it.counts_bytes()).filter_map(|(column, resource)| {
        let is_tiny = |pods: &Pods| (Amount::units(1)..FEWEST_BYTES).contains(&pods.requests.get(resource));
        let tiny = trace.demands.iter().find(|demand| demand.sets.iter().any(is_tiny))?;
        Some(sheet.blame(tiny.line, *column, "it counts bytes, and is under 1Mi; a unit such as Gi may be missing"))
    }));
    Ok(trace)
}

impl<'a> Reader<'a> {
    fn of(sheet: &Sheet, header: &'a Header, numbers: Numbers) -> Result<Self, String> {
        let (trace, submissions, demands, gathered, places) = Default::default();
        let mut reader =
            Self { header, numbers, has_decimal_comma: false, trace, submissions, demands, gathered, places };
        sheet.rows("", |cells| reader.add(cells))?;
        Ok(reader)
    }

    fn add(&mut self, cells: &Cells) -> Result<(), String> {
        let header = self.header;
        self.has_decimal_comma = self.has_decimal_comma || header.numeric().any(|at| has_decimal_comma(cells.text(at)));
        let Some(name) = cells.optional(header.pod_set, |text| Ok(text.to_lowercase()))? else {
            self.push(cells)?;
            let last = self.trace.rows.len() - 1;
            self.trace.rows[last].demand = self.only_set(cells)?;
            return Ok(());
        };
        let key = [cells.text(header.name).into(), self.queue(cells)?, cells.text(header.submit).into()];
        let place = *self.places.entry(key).or_insert(self.gathered.len());
        if place < self.gathered.len() {
            self.check_later(cells, place, &name)?;
        } else {
            let demand = Demand { queue: self.queue(cells)?, sets: Vec::new(), line: cells.line };
            self.gathered.push((self.trace.rows.len(), demand));
            self.push(cells)?;
        }
        let pods = Pods { name, ..self.pods(cells)? };
        self.gathered[place].1.sets.push(pods);
        Ok(())
    }

    fn push(&mut self, cells: &Cells) -> Result<(), String> {
        cells.required(self.header.submit, |text| self.submissions.add(text, self.numbers, cells.line))?;
        let row = self.row(cells)?;
        self.trace.rows.push(row);
        Ok(())
    }

    /// It has no submission and no demand yet.
    fn row(&self, cells: &Cells) -> Result<Row, String> {
        let Self { header, numbers, .. } = *self;
        let span = |text: &str| times::span(text, numbers);
        let limit = |text: &str| match text.eq_ignore_ascii_case("unlimited") {
            true => Ok(None),
            false if span(text)? == Duration::ZERO => {
                Err("would end the job at once; leave the cell empty for no limit".into())
            }
            false => span(text).map(Some),
        };
        Ok(Row {
            name: cells.text(header.name).into(),
            line: cells.line,
            submit: Time::default(),
            duration: cells.required(header.duration, span)?,
            limit: cells.optional(header.limit, limit)?.flatten(),
            priority: Priority(cells.optional(header.priority, |text| numbers.whole(text, i32::MIN))?.unwrap_or(0)),
            grace: cells.optional(header.grace, span)?,
            waited: cells.optional(header.waited, span)?,
            evicted: cells.optional(header.evicted, |text| numbers.whole(text, 0))?.map(i32::unsigned_abs),
            demand: 0,
        })
    }

    /// Every row of a job says the same about the whole of it, so that their order does not matter.
    fn check_later(&self, cells: &Cells, place: usize, name: &str) -> Result<(), String> {
        let ((index, demand), own) = (&self.gathered[place], self.row(cells)?);
        let first = &self.trace.rows[*index];
        let differences = [
            ("duration", own.duration != first.duration),
            ("limit", own.limit != first.limit),
            ("priority", own.priority != first.priority),
            ("grace", own.grace != first.grace),
            ("waited", own.waited != first.waited),
            ("evicted", own.evicted != first.evicted),
        ];
        let fault = match differences.iter().find(|(_, differs)| *differs) {
            Some((column, _)) => format!("differs from it in {column}"),
            None if demand.sets.iter().any(|set| set.name == name) => format!("repeats the name {}", quoted(name)),
            None if demand.sets.len() == MOST_POD_SETS => format!("a job has {MOST_POD_SETS} at the most"),
            None => return Ok(()),
        };
        Err(format!("line {} is a pod set of the job on line {}, and {fault}", own.line, first.line))
    }

    fn queue(&self, cells: &Cells) -> Result<String, String> {
        cells.required(self.header.queue, |text| Ok(text.to_lowercase()))
    }

    fn only_set(&mut self, cells: &Cells) -> Result<usize, String> {
        let header = self.header;
        let columns = [Some(header.queue), header.pods, header.topology, header.flavors].into_iter().flatten();
        let columns = columns.chain(header.resources.iter().map(|(at, _)| *at));
        let key: String = columns.flat_map(|column| [cells.text(column), "\r"]).collect();
        if let Some(known) = self.demands.get(&key) {
            return Ok(*known);
        }
        let demand = Demand { sets: vec![self.pods(cells)?], queue: self.queue(cells)?, line: cells.line };
        self.trace.demands.push(demand);
        self.demands.insert(key, self.trace.demands.len() - 1);
        Ok(self.trace.demands.len() - 1)
    }

    fn pods(&self, cells: &Cells) -> Result<Pods, String> {
        let Self { header, numbers, .. } = *self;
        let mut requests = Resources::default();
        for (column, resource) in &header.resources {
            let amount = cells.optional(Some(*column), |text| numbers.quantity(text, resource))?;
            amount.filter(|amount| amount.millis() > 0).into_iter().for_each(|amount| requests.set(resource, amount));
        }
        let count = cells.optional(header.pods, |text| numbers.whole(text, 1))?.map_or(1, i32::unsigned_abs);
        Ok(Pods {
            name: String::new(),
            count,
            requests,
            topology: cells.optional(header.topology, |text| topology::read(text, count))?.unwrap_or_default(),
            flavors: cells.optional(header.flavors, |text| Ok(flavors(text)))?.unwrap_or_default(),
        })
    }
}

fn flavors(text: &str) -> Vec<String> {
    let names = text.split(|c: char| c.is_whitespace() || ",;|".contains(c)).filter(|name| !name.is_empty());
    let names = Vec::from_iter(names.map(str::to_lowercase));
    if matches!(&names[..], [only] if ["-", "*", "n/a"].contains(&&**only)) { Vec::new() } else { names }
}
