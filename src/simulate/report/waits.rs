//! The chart of each queue's waits. They range from seconds to weeks, so its scale is logarithmic.

use html_escape::encode_quoted_attribute as escape;

use super::charts::width;
use crate::simulate::summary::{Summary, Waits, span};

const ROW: f64 = 28.0;
const LEFT: f64 = 130.0;
/// Room for the longest wait in words.
const RIGHT: f64 = 64.0;
const LONGEST_LABEL: usize = 18;
const TICKS: [(f64, &str); 8] = [
    (0.0, "0"),
    (10.0, "10s"),
    (60.0, "1m"),
    (600.0, "10m"),
    (3600.0, "1h"),
    (86400.0, "1d"),
    (864_000.0, "10d"),
    (8_640_000.0, "100d"),
];

/// `longest` is the wait that the scale must reach.
pub fn chart(run: &Summary, queues: &[&str], longest: f64, wide: bool) -> String {
    let (width, floor, longest) = (width(wide), ROW * queues.len() as f64, longest.max(10.0));
    let x = |seconds: f64| LEFT + (width - LEFT - RIGHT) * seconds.ln_1p() / longest.ln_1p();
    let ticks = TICKS.iter().filter(|(seconds, _)| *seconds <= longest).map(|(seconds, label)| {
        let (at, below) = (x(*seconds), floor + 16.0);
        format!(
            r#"<path class="grid" d="M{at:.1} 0V{floor}"/><text class="middle" x="{at:.1}" y="{below}">{label}</text>"#
        )
    });
    let rows = (0..).zip(queues).map(|(index, queue): (u32, _)| {
        let (top, left) = (ROW * f64::from(index) + 6.0, LEFT - 8.0);
        let cut = queue.char_indices().nth(LONGEST_LABEL).map(|(at, _)| format!("{}…", &queue[..at]));
        let (label, line) = (escape(cut.as_deref().unwrap_or(queue)), top + 12.0);
        let label = format!(r#"<text class="end name" x="{left}" y="{line}">{label}</text>"#);
        let Some(Waits { median, p95, longest }) = run.queues.get(*queue).and_then(|it| it.wait_seconds) else {
            return format!(r#"{label}<text x="{}" y="{line}">no job ran to its end</text>"#, LEFT + 6.0);
        };
        let bars = [("longest", longest.0), ("p95", p95.0), ("median", median.0)].map(|(class, seconds)| {
            let length = (x(seconds) - LEFT).max(2.0);
            format!(r#"<rect class="{class}" x="{LEFT}" y="{top}" width="{length:.1}" height="16"/>"#)
        });
        let (queue, bars, end) = (escape(queue), bars.concat(), x(longest.0) + 7.0);
        let [median, p95, longest] = [median, p95, longest].map(|seconds| span(seconds.0));
        format!(
            r#"<g><title>{queue}: median {median}, p95 {p95}, longest {longest}</title>{label}{bars}<text x="{end:.1}" y="{line}">{longest}</text></g>"#
        )
    });
    let (height, parts) = (floor + 22.0, ticks.chain(rows).collect::<String>());
    format!(r#"<svg viewBox="0 0 {width} {height}" role="img" aria-label="Waits by queue">{parts}</svg>"#)
}
