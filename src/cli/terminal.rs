//! Text for a terminal: lines, tables and colours. All that goes in is made inert, so only this module can steer.

use std::fmt::Display;

use super::kubectl::inert;
use crate::api::meta::Stamp;
use crate::engine::units::Time;

/// An SGR code.
#[derive(Clone, Copy, PartialEq)]
pub enum Tint {
    Plain = 0,
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Blue = 34,
    Magenta = 35,
    Cyan = 36,
}

/// Runs of text, each in one tint.
#[derive(Clone, Default)]
pub struct Cell(Vec<(Tint, String)>);

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::default().and(Tint::Plain, text)
    }
}

impl Tint {
    pub fn on(self, text: impl Display) -> Cell {
        Cell::default().and(self, text)
    }
}

impl Cell {
    pub fn and(mut self, tint: Tint, text: impl Display) -> Self {
        self.0.push((tint, inert(&text.to_string()).into_owned()));
        self
    }

    fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.chars().count()).sum()
    }
}

pub struct Page {
    pub is_wide: bool,
    has_colour: bool,
    now: Time,
    text: String,
}

impl Page {
    pub fn new(is_wide: bool, has_colour: bool, now: Time) -> Self {
        Self { is_wide, has_colour, now, text: String::new() }
    }

    pub fn line(&mut self, line: impl Into<Cell>) {
        self.table(vec![vec![line.into()]]);
    }

    /// The last cell of a row may be as long as it likes, and widens no column.
    pub fn table(&mut self, mut rows: Vec<Vec<Cell>>) {
        let mut widths: Vec<usize> = Vec::new();
        for row in &mut rows {
            while row.pop_if(|cell| cell.width() == 0).is_some() {}
            widths.resize(widths.len().max(row.len()), 0);
            let inner = widths.iter_mut().zip(&row[..row.len().saturating_sub(1)]);
            inner.for_each(|(width, cell)| *width = cell.width().max(*width));
        }
        for row in rows {
            for (at, cell) in row.iter().enumerate() {
                for (tint, text) in &cell.0 {
                    match self.has_colour && *tint != Tint::Plain && !text.is_empty() {
                        true => self.text += &format!("\x1b[{}m{text}\x1b[0m", *tint as u8),
                        false => self.text += text,
                    }
                }
                if at + 1 < row.len() {
                    self.text += &" ".repeat(widths[at] - cell.width() + 2);
                }
            }
            self.text.push('\n');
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
        let mut page = Page::new(false, true, Time(0));
        page.table(vec![vec![Tint::Red.on("a"), "x".into()], vec!["\x1b[2J\n\u{202e}".into(), "y".into(), "".into()]]);
        let gap = " ".repeat(20);
        assert_eq!(page.finish(), format!("\x1b[31ma\x1b[0m{gap}x\n\\u{{1b}}[2J\\n\\u{{202e}}  y\n"));
    }
}
