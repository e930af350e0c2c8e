//! Finds a trace's header below any title, and with it the separator and what each column means.

use csv::StringRecord;

use crate::api::quantity::MOST_RESOURCES;
use crate::engine::explain::counted;
use crate::engine::units::ResourceName;
use crate::simulate::spelling::quoted;

const SEPARATORS: [u8; 4] = *b",;\t|";
pub const FIELDS: [&str; 7] = ["name", "queue", "submit", "duration", "pods", "priority", "limit"];
pub const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];
pub const TOPOLOGY: &str = "topology";
/// Tells a resource with a name such as `gpu.memory` from a column that is to be ignored.
const ANY_RESOURCE: &str = "requests.";
const NATIVE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// How many lines with text may stand above the header.
const MOST_TITLES: usize = 100;
const MOST_COLUMNS: usize = 4 * MOST_RESOURCES;

pub struct Header {
    pub line: u64,
    pub separator: u8,
    /// In lower case, up to the last column that has one.
    titles: Vec<String>,
    pub name: usize,
    pub queue: usize,
    pub submit: usize,
    pub duration: usize,
    pub pods: Option<usize>,
    pub priority: Option<usize>,
    pub limit: Option<usize>,
    pub topology: Option<usize>,
    pub resources: Vec<(usize, ResourceName)>,
    pub notes: Vec<String>,
}

pub fn records(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// A cell without its padding, and without the apostrophe that keeps a spreadsheet from running it.
pub fn clean(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}');
    // After a space, the CSV reader takes quotes for text.
    let cell = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell)
}

fn is_resource(title: &str) -> bool {
    NATIVE.contains(&title) || title.starts_with("hugepages-") || title.contains('/') || title.starts_with(ANY_RESOURCE)
}

/// That of a resource's column.
pub fn title(resource: &ResourceName) -> String {
    format!("{}{resource}", if is_resource(resource.as_str()) { "" } else { ANY_RESOURCE })
}

impl Header {
    /// The first line with two known columns, and the text below it.
    pub fn find(text: &str) -> Result<(Self, &str), String> {
        let mut end = 0;
        let lines = text.split_inclusive('\n').zip(1..).map(|(text, line)| {
            end += text.len();
            (text, line, end)
        });
        for (row, line, end) in lines.filter(|(row, ..)| row.contains(char::is_alphabetic)).take(MOST_TITLES + 1) {
            for separator in SEPARATORS {
                let Some(Ok(record)) = records(row, separator).records().next() else { continue };
                let cells = record.iter().take(MOST_COLUMNS + 1);
                let titles: Vec<String> = cells.map(|cell| clean(cell).to_lowercase()).collect();
                if FIELDS.iter().filter(|field| titles.iter().any(|title| title == *field)).count() >= 2 {
                    let header = Self::new(titles, line, separator).map_err(|fault| format!("line {line}{fault}"))?;
                    return Ok((header, &text[end..]));
                }
            }
        }
        Err("it has no header; a trace is CSV that begins with a line such as name,queue,submit,duration,cpu".into())
    }

    fn new(mut titles: Vec<String>, line: u64, separator: u8) -> Result<Self, String> {
        titles.truncate(titles.iter().rposition(|title| !title.is_empty()).map_or(0, |last| last + 1));
        let resources: Vec<(usize, ResourceName)> = (0..)
            .zip(&titles)
            .filter(|(_, title)| is_resource(title))
            .map(|(at, it)| (at, it.strip_prefix(ANY_RESOURCE).unwrap_or(it).into()))
            .collect();
        if titles.len() > MOST_COLUMNS || resources.len() > MOST_RESOURCES {
            return Err(format!(" has more than {MOST_COLUMNS} columns, or more than {MOST_RESOURCES} resources"));
        }
        let find = |field: &str| titles.iter().position(|title| title == field);
        let mut notes = Vec::new();
        for (at, title) in titles.iter().enumerate().filter(|(_, title)| !title.is_empty()) {
            let place = format!(", column {}: {}", at + 1, quoted(title));
            if FIELDS.contains(&&**title) || title == TOPOLOGY || is_resource(title) {
                if let Some(first) = find(title).filter(|first| *first != at) {
                    return Err(format!("{place} is column {} too", first + 1));
                }
            } else if let Some(meant) = mistaken_for(title, &titles) {
                return Err(format!(
                    "{place} is not a column of a trace; call it {meant} and put any unit in its cells, or remove it"
                ));
            } else {
                notes.push(format!("the column {} is ignored", quoted(title)));
            }
        }
        let need = |field: &str| find(field).ok_or_else(|| format!(": the header has no column {field}"));
        Ok(Self {
            name: need("name")?,
            queue: need("queue")?,
            submit: need("submit")?,
            duration: need("duration")?,
            pods: find("pods"),
            priority: find("priority"),
            limit: find("limit"),
            topology: find(TOPOLOGY),
            line,
            separator,
            titles,
            resources,
            notes,
        })
    }

    /// Whether a row is a job, and not empty, a comment or the header once more.
    pub fn has_job(&self, record: &StringRecord) -> Result<bool, String> {
        let cells = || record.iter().map(clean);
        let Some((last, _)) = cells().enumerate().filter(|(_, cell)| !cell.is_empty()).last() else { return Ok(false) };
        if (last == 0 && cells().any(|cell| cell.starts_with('#')))
            || cells().take(last + 1).map(str::to_lowercase).eq(self.titles.iter().map(String::as_str))
        {
            return Ok(false);
        }
        if record.len() < self.titles.len() || last >= self.titles.len() {
            return Err(format!("has {}, and the header has {}", counted(record.len(), "cell"), self.titles.len()));
        }
        Ok(true)
    }

    pub fn blame(&self, line: u64, column: usize, fault: &str) -> String {
        format!("line {line}, column {} ({}): {fault}", column + 1, self.titles[column])
    }
}

/// The missing column that an unknown one seems meant to be. To ignore it would change the results.
fn mistaken_for(title: &str, titles: &[String]) -> Option<&'static str> {
    if title.contains("gpu") && !titles.iter().any(|other| other.contains('/') || other.starts_with(ANY_RESOURCE)) {
        return Some("by its resource name, such as nvidia.com/gpu");
    }
    let missing = FIELDS.into_iter().chain(NATIVE).filter(|known| !titles.iter().any(|other| other == known));
    let is_like = |known: &&str| title.contains(known) || (title.len() >= 3 && known.starts_with(title));
    let topology = Some(TOPOLOGY).filter(|known| !titles.iter().any(|other| other == known));
    missing.clone().find(is_like).or_else(|| crate::simulate::spelling::nearest(title, missing.chain(topology)))
}
