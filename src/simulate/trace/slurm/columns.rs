//! Which of `sacct`'s columns say what, and the command that prints those that are needed.

use crate::simulate::trace::sheet::{MOST_TITLES, Sheet};

pub const COMMAND: &str = "TZ=UTC sacct -a -D -P -S now-30days \
    -o JobID,Account,Partition,Submit,Eligible,Start,Elapsed,Timelimit,State,ReqTRES,AllocTRES";
/// With two of these a header is `sacct`'s.
const TELLING: &str = "jobid jobidraw jobname account partition submit eligible start end elapsed elapsedraw \
    timelimit state alloctres reqtres alloccpus exitcode";
/// Users write these, and `sacct` prints any separator in them as it is.
const FREE_TEXT: &str = "jobname comment admincomment systemcomment constraints container extra submitline workdir \
    stdout stderr stdin wckey reservation licenses";

pub struct Columns {
    pub id: usize,
    pub account: Option<usize>,
    pub partition: Option<usize>,
    pub submit: usize,
    pub eligible: Option<usize>,
    pub start: usize,
    pub length: Length,
    /// A bare number there counts minutes.
    pub limit: Option<usize>,
    pub state: Option<usize>,
    /// What a job got, or else what it asked for.
    pub tres: usize,
    pub requested: Option<usize>,
    pub nodes: Option<usize>,
    pub cluster: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Length {
    Elapsed(usize),
    End(usize),
}

fn is_among(words: &str, title: &str) -> bool {
    words.split(' ').any(|word| word == title)
}

pub fn is_header(titles: &[String]) -> bool {
    titles.iter().filter(|title| is_among(TELLING, title)).count() >= 2
        && !titles.iter().any(|title| is_among("name queue duration", title))
}

/// What is wrong with text that has no header, if it seems to come from `sacct`.
pub fn lacking_header(text: &str) -> Option<String> {
    let fault = text.lines().take(MOST_TITLES).find_map(|line| {
        if is_header(&Vec::from_iter(line.split_whitespace().take(MOST_TITLES).map(str::to_lowercase))) {
            return Some("it is the output of sacct without -P, which cuts cells short");
        }
        (line.contains('|') && line.contains("cpu=")).then_some("it is the output of sacct without its header")
    });
    fault.map(|fault| format!("{fault}; run {COMMAND}"))
}

impl Columns {
    pub fn of(sheet: &mut Sheet, maps_partitions: bool) -> Result<Self, String> {
        let any = |titles: &[&str]| titles.iter().find_map(|title| sheet.column(title));
        let mut missing = Vec::new();
        let mut need = |titles: &[&'static str]| {
            any(titles).unwrap_or_else(|| {
                missing.push(titles[0]);
                0
            })
        };
        let id = need(&["JobID", "JobIDRaw"]);
        need(&[if maps_partitions { "Partition" } else { "Account" }]);
        let (submit, start, length) = (need(&["Submit"]), need(&["Start"]), need(&["Elapsed", "ElapsedRaw", "End"]));
        let tres = need(&["AllocTRES", "ReqTRES"]);
        if !missing.is_empty() {
            let (line, missing) = (sheet.line, missing.join(", "));
            return Err(format!("line {line}: this output of sacct lacks {missing}; run {COMMAND}"));
        }
        let columns = Self {
            id,
            account: any(&["Account"]),
            partition: any(&["Partition"]),
            submit,
            eligible: any(&["Eligible"]),
            start,
            length: if any(&["End"]) == Some(length) { Length::End(length) } else { Length::Elapsed(length) },
            limit: any(&["Timelimit", "TimelimitRaw"]),
            state: any(&["State"]),
            tres,
            requested: any(&["ReqTRES"]),
            nodes: any(&["NNodes", "AllocNodes"]),
            cluster: any(&["Cluster"]),
        };
        sheet.begins_freely = is_among(FREE_TEXT, &sheet.titles[0]);
        // With any other separator it has been through a spreadsheet, or else its TRES could not be told apart.
        if sheet.separator == b'|' {
            let free = Vec::from_iter((0..sheet.titles.len()).filter(|at| is_among(FREE_TEXT, &sheet.titles[*at])));
            let Self { account, partition, eligible, limit, state, requested, nodes, cluster, .. } = columns;
            let optional = [account, partition, eligible, limit, state, requested, nodes, cluster];
            let mut read = [id, submit, start, length, tres].into_iter().chain(optional.into_iter().flatten());
            let span = free.first().zip(free.last()).map(|(first, last)| *first..*last);
            sheet.right_from = span.filter(|span| !read.any(|at| span.contains(&at))).map(|span| span.end + 1);
            sheet.has_quotes = false;
        }
        Ok(columns)
    }
}
