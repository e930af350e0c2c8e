//! Keeps a fault that fails every write, such as a missing permission, from flooding the log.

use std::time::Duration;

use crate::engine::units::Time;

const MOST_LINES: u32 = 10;
const SPAN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Complaints {
    span_ends: Time,
    lines: u32,
    left_out: u64,
}

impl Complaints {
    /// If one more may be logged, how many were left out before it.
    pub fn admit(&mut self, now: Time) -> Option<u64> {
        if now >= self.span_ends || now + SPAN < self.span_ends {
            (self.span_ends, self.lines) = (now + SPAN, 0);
        }
        if self.lines == MOST_LINES {
            self.left_out += 1;
            return None;
        }
        self.lines += 1;
        Some(std::mem::take(&mut self.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_ten_lines_in_ten_seconds_and_the_rest_is_counted() {
        let mut complaints = Complaints::default();
        let lines = Vec::from_iter((0..2_500).filter_map(|at| complaints.admit(Time(1_000_000 + 10 * at))));
        assert_eq!((lines.len(), lines[9], lines[10], lines[11]), (30, 0, 990, 0));
        assert_eq!(complaints.admit(Time(0)), Some(490), "after the clock was set back");
    }
}
