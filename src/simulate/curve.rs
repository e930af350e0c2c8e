//! A level that moves in steps, such as a queue's GPUs in use: its peak, its integral and its rough course.

use crate::engine::units::{Amount, Time};

/// Into how many equal periods a run is cut for charts.
pub const PERIODS: usize = 240;

#[derive(Clone, Debug, Default)]
pub struct Curve {
    /// The length of the run, in milliseconds.
    span: i64,
    level: Amount,
    since: Time,
    /// The highest level that lasted, so that the order of changes at one instant does not matter.
    pub peak: Amount,
    /// In units times seconds.
    area: f64,
    /// The mean level in each period. It is empty while all are zero.
    pub means: Vec<f64>,
}

impl Curve {
    pub fn until(end: Time) -> Self {
        Self { span: end.0, ..Self::default() }
    }

    pub fn mean(&self) -> f64 {
        if self.area > 0.0 { self.area / Time(self.span).since(Time(0)).as_secs_f64() } else { 0.0 }
    }

    /// Changes must come in the order of their times. Those after the end count as made at the end.
    pub fn shift(&mut self, at: Time, change: Amount) {
        let at = at.min(Time(self.span));
        if at > self.since && self.level != Amount::ZERO {
            let level = self.level.as_units();
            self.peak = self.peak.max(self.level);
            self.area += level * at.since(self.since).as_secs_f64();
            self.means.resize(PERIODS, 0.0);
            let [from, to] = [self.since, at].map(|time| time.0 as f64 / self.span as f64 * PERIODS as f64);
            for (period, mean) in self.means.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
                *mean += level * (to.min(period as f64 + 1.0) - from.max(period as f64));
            }
        }
        (self.level, self.since) = (self.level + change, at);
    }
}
