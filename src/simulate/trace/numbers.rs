//! Numbers and quantities in a trace's cells, with a decimal comma or grouped digits where that is unambiguous.

use std::borrow::Cow;

use crate::engine::units::{Amount, ResourceName};

/// What only ever stands between groups of digits.
const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy)]
pub struct Numbers {
    /// Whether the file may come from where `1.500` is fifteen hundred.
    pub point_may_group: bool,
}

/// Whether a cell shows that its file comes from there.
pub fn has_decimal_comma(text: &str) -> bool {
    let number = &text[..text.find(|c: char| c.is_alphabetic() || c == ':').unwrap_or(text.len())];
    let last = number.rfind([',', '.']).map(|at| &number[at..=at]);
    last.is_some_and(|mark| (mark == ",") == (number.matches(mark).count() == 1))
        && !number.ends_with([',', '.'])
        && Numbers { point_may_group: false }.plain(number).is_ok_and(|plain| plain.parse::<f64>().is_ok())
}

impl Numbers {
    /// Spells the number that a cell begins with as a program would, and keeps any unit after it.
    pub fn plain(self, text: &str) -> Result<Cow<'_, str>, String> {
        if text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Ok(text.into());
        }
        let (sign, rest) = text.strip_prefix(['-', '−']).map_or(("", text), |rest| ("-", rest));
        let is_mark = |c: char| c == '.' || c == ',' || GAPS.contains(&c);
        let (number, unit) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && !is_mark(c)).unwrap_or(rest.len()));
        let number = number.trim_end();
        let decimal = number.rfind(['.', ',']).filter(|at| number.matches(&number[*at..=*at]).count() == 1);
        let (whole, fraction) = decimal.map_or((number, ""), |at| (&number[..at], &number[at + 1..]));
        let groups: Vec<&str> = whole.split(is_mark).collect();
        let may_lead = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
        if fraction.contains(is_mark) || (groups.len() > 1 && !(may_lead && groups[1..].iter().all(|it| it.len() == 3)))
        {
            return Err("is not a number".into());
        }
        if groups.len() == 1 && may_lead && fraction.len() == 3 && (number.contains(',') || self.point_may_group) {
            return Err(format!(
                "is ambiguous; write {sign}{whole}{fraction}{unit}, or {sign}{whole}.{fraction}0{unit} for a fraction"
            ));
        }
        let point = if fraction.is_empty() { "" } else { "." };
        Ok(format!("{sign}{}{point}{fraction}{unit}", groups.concat()).into())
    }

    pub fn whole(self, text: &str, least: i32) -> Result<i32, String> {
        let number = self.plain(text)?.parse::<f64>().ok();
        let valid = number.filter(|it| it.fract() == 0.0 && (f64::from(least)..=f64::from(i32::MAX)).contains(it));
        valid.map(|it| it as i32).ok_or_else(|| format!("is not a whole number from {least} to {}", i32::MAX))
    }

    pub fn quantity(self, text: &str, resource: &ResourceName) -> Result<Amount, String> {
        let amount = self.plain(text)?.parse::<Amount>().map_err(|error| error.to_string())?;
        if resource.counts_bytes() && text.ends_with('m') {
            return Err("means thousandths of a byte; write M or Mi for megabytes".into());
        }
        if resource.as_str().contains('/') && amount != amount.ceil_to_unit() {
            return Err("is not whole, and Kubernetes hands out this resource only whole".into());
        }
        Ok(amount)
    }
}
