//! The named numbers that a run yields.

use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    PerSecond,
    Percent,
    Seconds,
    Milliseconds,
    Mebibytes,
    Count,
}

pub struct Figure {
    pub name: String,
    pub unit: Unit,
    pub value: f64,
    /// Whether the chart shows it.
    pub headline: bool,
}

#[derive(Default)]
pub struct Figures(pub Vec<Figure>);

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::PerSecond => "/s",
            Self::Percent => "%",
            Self::Seconds => "s",
            Self::Milliseconds => "ms",
            Self::Mebibytes => "MiB",
            Self::Count => "",
        }
    }
}

impl Figure {
    /// How many times better this is than `other`: a higher rate, or less of anything else.
    pub fn advantage(&self, other: &Self) -> Option<f64> {
        let ratio = if self.unit == Unit::PerSecond { self.value / other.value } else { other.value / self.value };
        ratio.is_normal().then_some(ratio)
    }

    pub fn text(&self) -> String {
        format!("{} {}", rounded(self.value), self.unit.symbol()).trim_end().into()
    }
}

/// To about three digits.
pub fn rounded(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

impl Figures {
    pub fn add(&mut self, name: &str, unit: Unit, value: f64) {
        self.0.push(Figure { name: name.into(), unit, value, headline: false });
    }

    pub fn headline(&mut self, name: &str, unit: Unit, value: f64) {
        self.0.push(Figure { name: name.into(), unit, value, headline: true });
    }

    pub fn get(&self, name: &str) -> Option<&Figure> {
        self.0.iter().find(|figure| figure.name == name)
    }

    /// Adds one figure over another.
    pub fn ratio(&mut self, name: &str, above: &str, below: &str) {
        if let Some((above, below)) = self.get(above).zip(self.get(below)) {
            self.add(name, Unit::Count, above.value / below.value);
        }
    }

    /// Adds percentiles by nearest rank. With `headline`, the chart shows the median.
    pub fn spread(&mut self, name: &str, headline: bool, spans: impl IntoIterator<Item = Duration>) {
        let mut spans: Vec<_> = spans.into_iter().collect();
        spans.sort_unstable();
        for (label, percent) in [("median", 50), ("p90", 90), ("p99", 99), ("longest", 100)] {
            if let Some(span) = spans.get((spans.len() * percent).div_ceil(100).saturating_sub(1)) {
                let (name, value) = (format!("{name}, {label}"), span.as_secs_f64() * 1000.0);
                self.0.push(Figure { name, unit: Unit::Milliseconds, value, headline: headline && percent == 50 });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let mut figures = Figures::default();
        figures.spread("wait", false, (1..=30).rev().map(Duration::from_secs));
        assert_eq!(
            figures.0.iter().map(Figure::text).collect::<Vec<_>>(),
            ["15000 ms", "27000 ms", "30000 ms", "30000 ms"]
        );
    }

    #[test]
    fn a_higher_rate_and_a_lower_cost_are_advantages() {
        let figure = |unit, value| Figure { name: String::new(), unit, value, headline: false };
        assert_eq!(figure(Unit::PerSecond, 8.0).advantage(&figure(Unit::PerSecond, 2.0)), Some(4.0));
        assert_eq!(figure(Unit::Seconds, 8.0).advantage(&figure(Unit::Seconds, 2.0)), Some(0.25));
        assert_eq!(figure(Unit::Count, 0.0).advantage(&figure(Unit::Count, 2.0)), None);
    }
}
