//! Text for a terminal: lines, tables and colours. All that goes in is made inert, so no text can bring its own styles.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::output::inert;
use crate::api::Stamp;
use crate::engine::units::Time;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = PLAIN.bold();
pub const FAINT: Style = PLAIN.dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const BLUE: Style = AnsiColor::Blue.on_default();
pub const MAGENTA: Style = AnsiColor::Magenta.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Default)]
pub struct Cell {
    styled: String,
    width: usize,
}

pub fn styled(style: Style, text: impl Display) -> Cell {
    Cell::default().and(style, text)
}

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        styled(PLAIN, text)
    }
}

impl Cell {
    pub fn and(self, style: Style, text: impl Display) -> Self {
        let text = inert(&text.to_string()).into_owned();
        Self { styled: self.styled + &format!("{style}{text}{style:#}"), width: self.width + text.width() }
    }
}

/// The last cell of a row may be as long as it likes, and widens no column.
pub fn table(mut rows: Vec<Vec<Cell>>, gap: usize) -> String {
    let mut widths: Vec<usize> = Vec::new();
    for row in &mut rows {
        while row.pop_if(|cell| cell.width == 0).is_some() {}
        widths.resize(widths.len().max(row.len()), 0);
        let inner = widths.iter_mut().zip(&row[..row.len().saturating_sub(1)]);
        inner.for_each(|(width, cell)| *width = cell.width.max(*width));
    }
    let line = |mut row: Vec<Cell>| {
        let last = row.pop().unwrap_or_default().styled;
        let padded = row.into_iter().zip(&widths).map(|(it, width)| it.styled + &" ".repeat(width - it.width + gap));
        padded.chain([last, "\n".into()]).collect::<String>()
    };
    rows.into_iter().map(line).collect()
}

pub struct Page {
    pub is_wide: bool,
    now: Time,
    text: String,
}

impl Page {
    pub fn new(is_wide: bool, now: Time) -> Self {
        Self { is_wide, now, text: String::new() }
    }

    pub fn line(&mut self, line: impl Into<Cell>) {
        self.table(vec![vec![line.into()]]);
    }

    pub fn table(&mut self, rows: Vec<Vec<Cell>>) {
        self.text += &table(rows, 2);
    }

    pub fn warn(&mut self, outage: Option<&String>) {
        if let Some(outage) = outage {
            self.line(styled(RED.bold(), format!("{outage}.")));
            self.line("");
        }
    }

    pub fn warn_above_list(&mut self, outage: Option<&String>) {
        let unlisted = "What was submitted meanwhile has no Workload yet, and is explained only by its name";
        self.warn(outage.map(|outage| format!("{outage}. {unlisted}")).as_ref());
    }

    /// The first rows of a list, or all if the output is wide. What is left out is counted.
    pub fn list<T>(&mut self, names: &[&str], all: &[T], most: usize, row: impl Fn(&Self, &T) -> Vec<Cell>) {
        let shown = if self.is_wide { all.len() } else { all.len().min(most) };
        let heading = names.iter().map(|name| styled(BOLD, name)).collect();
        // A column without a name is left out.
        let keep =
            |row: Vec<Cell>| row.into_iter().zip(names).filter(|(_, name)| !name.is_empty()).map(|it| it.0).collect();
        self.table(std::iter::once(heading).chain(all[..shown].iter().map(|it| row(self, it))).map(keep).collect());
        if shown < all.len() {
            self.line(styled(FAINT, format!("and {} more: -o wide lists all", all.len() - shown)));
        }
    }

    /// How long ago or from now, as kubectl writes ages.
    pub fn span(&self, stamp: Stamp) -> String {
        let seconds = stamp.time().0.abs_diff(self.now.0) / 1000;
        match seconds {
            0..120 => format!("{seconds}s"),
            120..7200 => format!("{}m", seconds / 60),
            7200..172_800 => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
            _ => format!("{}d", seconds / 86_400),
        }
    }

    pub fn until(&self, stamp: Stamp) -> String {
        if stamp.time() <= self.now { "any moment".into() } else { format!("in {}", self.span(stamp)) }
    }

    pub fn finish(self) -> String {
        self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_do_not_count_for_width_and_text_cannot_bring_its_own() {
        let mut page = Page::new(false, Time(0));
        page.table(vec![vec![styled(RED, "a"), "x".into()], vec!["\x1b[2J\n\u{202e}".into(), "y".into(), "".into()]]);
        let gap = " ".repeat(20);
        assert_eq!(page.finish(), format!("\x1b[31ma\x1b[0m{gap}x\n\\u{{1b}}[2J\\n\\u{{202e}}  y\n"));
    }
}
