//! Lengths of time and instants in a trace's cells.

use std::time::Duration;

use jiff::civil::{Date, Time as Clock};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::{Span, SpanRelativeTo, Timestamp};

use super::numbers::Numbers;
use crate::engine::units::Time;
use crate::simulate::spelling::quoted;

/// Seconds since 1970 stay below this for two more centuries, and milliseconds have been above it since then.
const MOST_SECONDS: f64 = 1e10;
/// A trace whose first job comes after thirty years counts from 1970. Any other that has no dates counts from the first
/// of January 2024, which was a Monday, so that every period of a Budget begins with it.
const LEAST_SINCE_1970: i64 = 1_000_000_000_000;
const UNDATED_START: Time = Time(1_704_067_200_000);
/// From 2010 to 2050.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 40_179.0..54_789.0;
const DATES: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y"];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const CLOCKS: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Seconds, `90s`, `1h30m`, `2 days`, `01:30:00` or `1-02:00:00`, to the millisecond.
pub fn span(text: &str, numbers: Numbers) -> Result<Duration, String> {
    let plain = numbers.plain(text)?;
    let seconds = match plain.parse::<f64>() {
        Ok(seconds) => Some(seconds).filter(|seconds| seconds.is_finite()),
        Err(_) if plain.matches(':').count() == 1 => {
            return Err("may be hours and minutes, or minutes and seconds; write h:mm:ss".into());
        }
        Err(_) => {
            let days =
                plain.split_once('-').filter(|(days, clock)| days.parse::<u32>().is_ok() && clock.find(':') == Some(2));
            let spelled = match days {
                Some((days, clock)) => format!("{days}d {clock}"),
                // Spreadsheets leave out the hour's leading zero.
                None if plain.find(':') == Some(1) => format!("0{plain}"),
                None => plain.to_lowercase(),
            };
            let span = spelled.parse::<Span>();
            span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok().map(|it| it.as_secs_f64())
        }
    };
    match seconds.ok_or("is not a length of time; write seconds, or for example 90s, 2h or 1h30m")? {
        ..0.0 => Err("is negative".into()),
        MOST_SECONDS.. => Err("is over 300 years; if it counts milliseconds, add the unit ms".into()),
        seconds => Ok(Duration::from_millis((seconds * 1000.0).round() as u64)),
    }
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
enum Form {
    #[strum(to_string = "a length of time")]
    Seconds,
    #[strum(to_string = "a timestamp with a time zone")]
    Zoned,
    #[strum(to_string = "a timestamp without a time zone")]
    Local,
}

/// The column `submit`. Whether its dates begin with the day or the month may show only in a later row.
#[derive(Default)]
pub struct Submissions {
    first: Option<(Form, u64)>,
    /// Milliseconds, if the day comes first and if the month does.
    readings: [Vec<i64>; 2],
    /// For each of those, a line that it cannot be true of.
    ruled_out: [Option<u64>; 2],
    /// The first cell that they disagree on.
    doubt: Option<(u64, String)>,
    /// The first number that could be a date.
    datelike: Option<(u64, String)>,
    /// Whether some cell cannot be a date that is written as a number.
    has_seconds: bool,
    /// Otherwise it does not matter which they are.
    dates_differ: bool,
}

impl Submissions {
    pub fn add(&mut self, text: &str, numbers: Numbers, line: u64) -> Result<(), String> {
        let (form, readings) = read(text, numbers)?;
        let (first, at) = *self.first.get_or_insert((form, line));
        if form != first {
            return Err(format!("is {form}, and line {at} has {first}; use one form throughout"));
        }
        for (order, reading) in readings.into_iter().enumerate() {
            match reading {
                Some(millis) => self.readings[order].push(millis),
                None => _ = self.ruled_out[order].get_or_insert(line),
            }
        }
        if let [Some(a), Some(b)] = self.ruled_out {
            return Err(format!("has its day and month in another order than line {}", a.min(b)));
        }
        if !self.has_seconds {
            match numbers.plain(text).ok().map(|plain| may_be_a_date(&plain)) {
                Some(true) => {
                    self.dates_differ |= self.datelike.get_or_insert_with(|| (line, quoted(text))).1 != quoted(text)
                }
                _ => self.has_seconds = true,
            }
        }
        if readings[0] != readings[1] {
            self.doubt.get_or_insert_with(|| (line, quoted(text)));
        }
        Ok(())
    }

    /// The date of the earliest and the times since then, or a line and its fault.
    pub fn resolve(self) -> Result<(Time, Vec<Time>), (u64, String)> {
        if let (Some((line, text)), [None, None]) = (self.doubt, self.ruled_out) {
            return Err((line, format!("{text} may begin with the day or the month; write dates as 2026-03-01")));
        }
        if let Some((line, text)) = self.datelike.filter(|_| !self.has_seconds && self.dates_differ) {
            return Err((line, format!("{text} may be seconds or a date; add the unit s, or write 2026-03-01 09:00")));
        }
        let millis = &self.readings[usize::from(self.ruled_out[0].is_some())];
        let origin = millis.iter().copied().min().unwrap_or(0);
        let is_dated = self.first.is_some_and(|(form, _)| form != Form::Seconds) || origin >= LEAST_SINCE_1970;
        let date = if is_dated { Time(origin) } else { UNDATED_START.shifted(origin) };
        Ok((date, millis.iter().map(|at| Time(at - origin)).collect()))
    }
}

/// Such as 20260301, or a spreadsheet's count of days.
fn may_be_a_date(plain: &str) -> bool {
    let is_compact = plain.len() == 8 && plain.starts_with("20") && Date::strptime("%Y%m%d", plain).is_ok();
    is_compact || plain.parse().is_ok_and(|number: f64| SPREADSHEET_DAYS.contains(&number))
}

fn read(text: &str, numbers: Numbers) -> Result<(Form, [Option<i64>; 2]), String> {
    let fault = match span(text, numbers) {
        Ok(span) => return Ok((Form::Seconds, [Some(span.as_millis() as i64); 2])),
        Err(fault) => fault,
    };
    if let Ok(at) = text.parse::<Timestamp>() {
        return Ok((Form::Zoned, [Some(at.as_millisecond()); 2]));
    }
    let readings = match instant(text, &DATES) {
        None => [instant(text, &DAY_FIRST), instant(text, &MONTH_FIRST)],
        plain => [plain; 2],
    };
    match readings[0].or(readings[1]) {
        Some((form, _)) => Ok((form, readings.map(|reading| reading.map(|(_, millis)| millis)))),
        None if text.matches(['-', '/', '.', ' ']).count() < 2 => Err(fault),
        None => Err("is neither seconds nor a timestamp such as 2026-03-01T09:00:00Z".into()),
    }
}

/// A date in one of these formats, then perhaps a time of day and a zone.
fn instant(text: &str, formats: &[&str]) -> Option<(Form, i64)> {
    // `%Y` takes two digits too, which could as well be a day.
    let (date, rest): (Date, _) = prefix(text, formats, |read| read.to_date().ok().filter(|date| date.year() >= 1000))?;
    let rest = rest.trim_start_matches(['T', ',', ' ']);
    let (clock, zone) = prefix(rest, &CLOCKS, |read| read.to_time().ok()).unwrap_or((Clock::midnight(), rest));
    let (form, zone) = match zone.trim() {
        "" => (Form::Local, "Z"),
        "UTC" | "GMT" => (Form::Zoned, "Z"),
        offset => (Form::Zoned, offset),
    };
    Some((form, format!("{date}T{clock}{zone}").parse::<Timestamp>().ok()?.as_millisecond()))
}

fn prefix<'a, T>(text: &'a str, formats: &[&str], take: impl Fn(BrokenDownTime) -> Option<T>) -> Option<(T, &'a str)> {
    formats.iter().find_map(|format| {
        let (read, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        Some((take(read)?, text.get(length..)?))
    })
}
