//! A table as programs and spreadsheets save it: its header below any title, its separator, and its rows.

use std::borrow::Cow;

use csv::StringRecord;

use crate::api::quantity::MOST_RESOURCES;
use crate::engine::explain::counted;
use crate::simulate::spelling::quoted;

const SEPARATORS: [u8; 4] = *b",;\t|";
pub const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];
/// How many lines with text may stand above the header.
pub const MOST_TITLES: usize = 100;
pub const MOST_COLUMNS: usize = 4 * MOST_RESOURCES;

pub struct Sheet<'a> {
    /// That of the header.
    pub line: u64,
    pub separator: u8,
    /// In lower case, up to the last column that has one.
    pub titles: Vec<String>,
    /// Whether a cell may be in quotes.
    pub has_quotes: bool,
    /// If only the text before this column may hold separators, the cells from it on are counted from the right.
    pub right_from: Option<usize>,
    /// Whether the first cell may be any text, so that a whole row is no remark although it begins with `#`.
    pub begins_freely: bool,
    /// With the columns that have no title.
    width: usize,
    body: &'a str,
}

pub struct Cells<'a> {
    sheet: &'a Sheet<'a>,
    record: &'a StringRecord,
    pub line: u64,
}

/// A `#` before a digit or a separator numbers a job or a column.
fn is_remark(line: &str) -> bool {
    let rest = line.trim_start_matches([' ', '\u{feff}']).strip_prefix('#');
    rest.is_some_and(|rest| !rest.bytes().next().is_some_and(|it| it.is_ascii_digit() || SEPARATORS.contains(&it)))
}

/// With the one line end that the CSV reader counts.
pub fn tidy(text: &str) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() }
}

/// A cell without its padding, and without the apostrophe that keeps a spreadsheet from running it.
fn clean(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}');
    // After a space, the CSV reader takes quotes for text.
    let cell = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell)
}

fn records(text: &str, separator: u8, has_quotes: bool) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).quoting(has_quotes).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

impl<'a> Sheet<'a> {
    /// The text is tidy.
    pub fn find(text: &'a str, is_header: impl Fn(&[String]) -> bool) -> Option<Self> {
        let mut end = 0;
        let lines = text.split_inclusive('\n').zip(1..).map(|(text, line)| {
            end += text.len();
            (text, line, end)
        });
        let mut lines =
            lines.filter(|(row, ..)| row.contains(char::is_alphabetic) && !is_remark(row)).take(MOST_TITLES + 1);
        lines.find_map(|(row, line, end)| {
            SEPARATORS.into_iter().find_map(|separator| {
                let record = records(row, separator, true).records().next()?.ok()?;
                let cells = record.iter().take(MOST_COLUMNS + 1);
                let mut titles = Vec::from_iter(cells.map(|cell| clean(cell).to_lowercase()));
                titles.truncate(titles.iter().rposition(|title| !title.is_empty())? + 1);
                let (width, body) = (record.len(), &text[end..]);
                (is_header(&titles) && !is_remark(&titles[0])).then_some(Self {
                    line,
                    separator,
                    titles,
                    has_quotes: true,
                    right_from: None,
                    begins_freely: false,
                    width,
                    body,
                })
            })
        })
    }

    pub fn column(&self, title: &str) -> Option<usize> {
        self.titles.iter().position(|other| other.eq_ignore_ascii_case(title))
    }

    /// Hands over each row that is not empty, a remark or the header once more. `advice` ends the error for a row
    /// with too few or too many cells.
    pub fn rows(&self, advice: &str, mut take: impl FnMut(&Cells) -> Result<(), String>) -> Result<(), String> {
        let body = self.without_remarks();
        let (mut records, mut record) = (records(&body, self.separator, self.has_quotes), StringRecord::new());
        while records.read_record(&mut record).map_err(|error| error.to_string())? {
            // A record's position is that of the empty lines before it.
            let (byte, line) = record.position().map_or((0, 0), |at| (at.byte() as usize, at.line()));
            let raw = &body[byte..records.position().byte() as usize];
            let line = self.line + line + raw.bytes().take_while(|byte| *byte == b'\n').count() as u64;
            self.check_quotes(raw.trim_matches('\n'), line)?;
            if self.has_job(&record).map_err(|fault| format!("line {line} {fault}{advice}"))? {
                take(&Cells { sheet: self, record: &record, line })?;
            }
        }
        Ok(())
    }

    /// They are emptied before the text is parsed, since a quote in one would open a cell.
    fn without_remarks(&self) -> Cow<'a, str> {
        let is_kept = |line: &str| !is_remark(line) || (self.begins_freely && self.is_row(line));
        match self.body.contains('#') {
            true => self.body.split_inclusive('\n').map(|line| if is_kept(line) { line } else { "\n" }).collect(),
            false => self.body.into(),
        }
    }

    fn is_row(&self, line: &str) -> bool {
        line.bytes().filter(|byte| *byte == self.separator).count() + 1 >= self.titles.len()
    }

    /// A cell may have several lines, but not such as are rows themselves.
    fn check_quotes(&self, raw: &str, line: u64) -> Result<(), String> {
        if !raw.contains('\n') {
            return Ok(());
        } else if raw.matches('"').count() % 2 == 1 {
            return Err(format!("line {line} opens a quote that is never closed"));
        }
        match (line..).zip(raw.lines()).filter(|(_, text)| self.is_row(text)).nth(1) {
            Some((other, _)) => Err(format!(
                "line {line} opens a quote that takes in the row on line {other}; remove the lone \", or write it as \"\"\"\""
            )),
            None => Ok(()),
        }
    }

    fn has_job(&self, record: &StringRecord) -> Result<bool, String> {
        let cells = || record.iter().map(clean);
        let Some((last, _)) = cells().enumerate().filter(|(_, cell)| !cell.is_empty()).last() else { return Ok(false) };
        if cells()
            .next()
            .is_some_and(|first| (is_remark(first) && !self.begins_freely) || (last == 0 && first.starts_with('#')))
            || cells().take(last + 1).map(str::to_lowercase).eq(self.titles.iter().map(String::as_str))
        {
            return Ok(false);
        }
        let has_surplus = last >= self.titles.len() || (!self.has_quotes && record.len() > self.width);
        if record.len() < self.titles.len() || (has_surplus && self.right_from.is_none()) {
            return Err(format!("has {}, and the header has {}", counted(record.len(), "cell"), self.titles.len()));
        }
        Ok(true)
    }

    pub fn blame(&self, line: u64, column: usize, fault: &str) -> String {
        format!("line {line}, column {} ({}): {fault}", column + 1, self.titles[column])
    }
}

impl Cells<'_> {
    pub fn text(&self, column: usize) -> &str {
        let is_right = self.sheet.right_from.is_some_and(|from| column >= from);
        let surplus = if is_right { self.record.len().saturating_sub(self.sheet.width) } else { 0 };
        clean(self.record.get(column + surplus).unwrap_or_default())
    }

    pub fn required<T>(&self, column: usize, read: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
        self.optional(Some(column), read)?.ok_or_else(|| self.sheet.blame(self.line, column, "it is empty"))
    }

    pub fn optional<T>(
        &self,
        column: Option<usize>,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let Some(column) = column.filter(|column| !self.text(*column).is_empty()) else { return Ok(None) };
        let text = self.text(column);
        read(text).map(Some).map_err(|fault| self.sheet.blame(self.line, column, &format!("{} {fault}", quoted(text))))
    }
}
