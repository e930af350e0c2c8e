//! The chart of each queue's waits. They range from seconds to weeks, so its scale is logarithmic.

use html_escape::encode_quoted_attribute as escape;

use super::table::wrappable;
use crate::simulate::figures::Waits;
use crate::simulate::summary::{Summary, span};

/// The scale is shown again after so many queues, so that one is always in sight.
const ROWS_PER_SCALE: usize = 15;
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

/// A row for each queue, and a column for each run.
pub fn section(runs: &[Summary], queues: &[&str]) -> String {
    let longest = runs.iter().filter_map(|run| run.all.wait_seconds).map(|it| it.longest.0).fold(10.0, f64::max);
    let percent = |seconds: f64| 100.0 * seconds.ln_1p() / longest.ln_1p();
    let ticks = || TICKS.iter().filter(|(seconds, _)| *seconds <= longest).map(|(at, label)| (percent(*at), label));
    let labels = String::from_iter(ticks().map(|(at, label)| format!(r#"<span style="left:{at:.1}%">{label}</span>"#)));
    let lines = String::from_iter(ticks().map(|(at, _)| format!(r#"<u style="left:{at:.1}%"></u>"#)));
    let scale = String::from_iter(runs.iter().map(|run| {
        let name = if runs.len() > 1 { format!("<h3>{}</h3>", escape(&run.cluster)) } else { String::new() };
        format!(r#"<div class="scale">{name}<div class="track">{labels}</div></div>"#)
    }));
    let cell = |waits: Option<Waits>| {
        let Some(Waits { median, p95, longest }) = waits else { return "<div>no job ran to its end</div>".into() };
        let bars = [("longest", longest), ("p95", p95), ("median", median)]
            .map(|(class, seconds)| format!(r#"<i class="{class}" style="width:{:.1}%"></i>"#, percent(seconds.0)));
        let (bars, end) = (bars.concat(), percent(longest.0));
        let [median, p95, longest] = [median, p95, longest].map(|seconds| span(seconds.0));
        format!(
            r#"<div class="track" title="median {median}, p95 {p95}, longest {longest}">{lines}{bars}<b style="left:{end:.1}%">{longest}</b></div>"#
        )
    };
    let row = |queue: &&str| {
        let cells = runs.iter().map(|run| cell(run.queues.get(*queue).and_then(|it| it.wait_seconds)));
        format!("<div class=\"name\">{}</div>{}\n", wrappable(queue), cells.collect::<String>())
    };
    let rows = queues
        .chunks(ROWS_PER_SCALE)
        .map(|some| format!("<div></div>{scale}{}", String::from_iter(some.iter().map(row))));
    format!(
        r#"<section><h2>Waits, on a logarithmic scale</h2>
<p class="legend"><span><i class="median"></i>median</span><span><i class="p95"></i>95th percentile</span><span><i class="longest"></i>longest</span></p>
<div class="table"><div class="waits by-{}">{}</div></div></section>"#,
        runs.len(),
        rows.collect::<String>()
    )
}
