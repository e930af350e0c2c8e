//! Traces: CSV files with a row for each job, read as spreadsheets save them.
//!
//! `header` finds the columns, `numbers`, `times` and `topology` read single cells, and `write` is the way back.

mod header;
mod numbers;
mod times;
mod topology;
mod write;

use std::collections::HashMap;
use std::time::Duration;

use csv::StringRecord;

use super::spelling::quoted;
use crate::engine::placement::Request;
use crate::engine::units::{Amount, Priority, Resources, Time};
use header::Header;
use numbers::Numbers;
use times::Submissions;
pub use write::{ExportedJob, inert, write};

const FEWEST_BYTES: Amount = Amount::units(1 << 20);

#[derive(Debug, Default)]
pub struct Trace {
    /// In the order of the file.
    pub rows: Vec<Row>,
    pub demands: Vec<Demand>,
    /// The date of the first submission.
    pub origin: Time,
    /// What was passed over.
    pub notes: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    pub name: Box<str>,
    pub line: u64,
    /// Since the first submission.
    pub submit: Time,
    pub duration: Duration,
    pub limit: Option<Duration>,
    pub priority: Priority,
    /// Its index in `Trace::demands`.
    pub demand: usize,
}

/// What many rows have in common.
#[derive(Debug, PartialEq)]
pub struct Demand {
    /// In lower case, like the names in `requests`.
    pub queue: String,
    pub pods: u32,
    /// Of one pod, without zeros.
    pub requests: Resources,
    /// Its level is as it was written.
    pub topology: Request,
    /// The first line that asks for it.
    pub line: u64,
}

/// An error names the line, and the column if one is at fault.
pub fn read(text: &str) -> Result<Trace, String> {
    // The CSV reader counts only this line end.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (header, body) = Header::find(&text)?;
    let mut reader = Reader::default();
    reader.trace.notes = header.notes.clone();
    let (mut records, mut record) = (header::records(body, header.separator), StringRecord::new());
    while records.read_record(&mut record).map_err(|error| error.to_string())? {
        // A record's position is that of the empty lines before it.
        let (byte, line) = record.position().map_or((0, 0), |at| (at.byte() as usize, at.line()));
        let raw = &body[byte..records.position().byte() as usize];
        let line = header.line + line + raw.bytes().take_while(|byte| *byte == b'\n').count() as u64;
        if raw.trim().contains('\n') && raw.matches('"').count() % 2 == 1 {
            return Err(format!("line {line} opens a quote that is never closed"));
        }
        if header.has_job(&record).map_err(|fault| format!("line {line} {fault}"))? {
            reader.add(&Cells { header: &header, record: &record, line })?;
        }
    }
    let Reader { mut trace, submissions, .. } = reader;
    let (origin, times) = submissions.resolve().map_err(|(line, fault)| header.blame(line, header.submit, &fault))?;
    trace.origin = origin;
    trace.rows.iter_mut().zip(times).for_each(|(row, at)| row.submit = at);
    trace.notes.extend(header.resources.iter().filter_map(|(column, resource)| {
        let is_tiny = |it: &&Demand| (Amount::units(1)..FEWEST_BYTES).contains(&it.requests.get(resource));
        let tiny = trace.demands.iter().find(is_tiny).filter(|_| resource.counts_bytes())?;
        Some(header.blame(tiny.line, *column, "it counts bytes, and is under 1Mi; a unit such as Gi may be missing"))
    }));
    Ok(trace)
}

struct Cells<'a> {
    header: &'a Header,
    record: &'a StringRecord,
    line: u64,
}

impl Cells<'_> {
    fn text(&self, column: usize) -> &str {
        header::clean(self.record.get(column).unwrap_or_default())
    }

    fn required<T>(&self, column: usize, read: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
        self.optional(Some(column), read)?.ok_or_else(|| self.header.blame(self.line, column, "it is empty"))
    }

    fn optional<T>(
        &self,
        column: Option<usize>,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let Some(column) = column.filter(|column| !self.text(*column).is_empty()) else { return Ok(None) };
        let text = self.text(column);
        read(text).map(Some).map_err(|fault| self.header.blame(self.line, column, &format!("{} {fault}", quoted(text))))
    }
}

#[derive(Default)]
struct Reader {
    trace: Trace,
    submissions: Submissions,
    /// By the text of their cells, so that each is parsed once.
    demands: HashMap<String, usize>,
}

impl Reader {
    fn add(&mut self, cells: &Cells) -> Result<(), String> {
        let (header, numbers) = (cells.header, Numbers::between(cells.header.separator));
        cells.required(header.submit, |text| self.submissions.add(text, numbers, cells.line))?;
        let limit = |text: &str| match times::span(text, numbers)? {
            Duration::ZERO => Err("would end the job at once; leave the cell empty for no limit".into()),
            limit => Ok(limit),
        };
        let row = Row {
            name: cells.text(header.name).into(),
            line: cells.line,
            submit: Time::default(),
            duration: cells.required(header.duration, |text| times::span(text, numbers))?,
            limit: cells.optional(header.limit, limit)?,
            priority: Priority(cells.optional(header.priority, |text| numbers.whole(text, i32::MIN))?.unwrap_or(0)),
            demand: self.demand(cells)?,
        };
        self.trace.rows.push(row);
        Ok(())
    }

    fn demand(&mut self, cells: &Cells) -> Result<usize, String> {
        let (header, numbers) = (cells.header, Numbers::between(cells.header.separator));
        let columns = [header.queue]
            .into_iter()
            .chain(header.pods)
            .chain(header.topology)
            .chain(header.resources.iter().map(|(at, _)| *at));
        let key: String = columns.flat_map(|column| [cells.text(column), "\r"]).collect();
        if let Some(known) = self.demands.get(&key) {
            return Ok(*known);
        }
        let mut requests = Resources::default();
        for (column, resource) in &header.resources {
            let amount = cells.optional(Some(*column), |text| numbers.quantity(text, resource))?;
            amount.filter(|amount| amount.millis() > 0).into_iter().for_each(|amount| requests.set(resource, amount));
        }
        self.trace.demands.push(Demand {
            queue: cells.required(header.queue, |text| Ok(text.to_lowercase()))?,
            pods: cells.optional(header.pods, |text| numbers.whole(text, 1))?.map_or(1, i32::unsigned_abs),
            requests,
            topology: cells.optional(header.topology, topology::read)?.unwrap_or_default(),
            line: cells.line,
        });
        self.demands.insert(key, self.trace.demands.len() - 1);
        Ok(self.trace.demands.len() - 1)
    }
}
