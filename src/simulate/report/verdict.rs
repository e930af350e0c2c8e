//! The opening of a comparison: which configuration is better for each queue, and by how much.

use html_escape::encode_quoted_attribute as escape;

use super::table::wrappable;
use crate::engine::explain::counted;
use crate::simulate::figures::Figures;
use crate::simulate::summary::{Summary, span};

/// A smaller part of the longer delay, or less than a second, is no difference.
const LEAST_GAIN: f64 = 0.05;
/// Of more queues than this, only the first that lose, gain or do neither are shown at once.
const MOST_OPEN: usize = 24;
const MOST_OF_A_SIDE: usize = 5;

/// How one queue fares under one configuration.
#[derive(Clone, Copy, Default)]
struct Lot {
    /// The jobs that run to their own end or their limit.
    done: usize,
    /// The mean time that a job spends waiting, or on work that is thrown away.
    delay: f64,
}

struct Verdict<'a> {
    queue: &'a str,
    lots: [Lot; 2],
    /// The index of the better run.
    better: Option<usize>,
}

impl Lot {
    fn of(figures: Option<&Figures>) -> Self {
        let Some(it) = figures.filter(|it| it.workloads > it.stuck) else { return Self::default() };
        let delay = (it.total_wait_seconds.0 + it.work_lost_seconds.0) / (it.workloads - it.stuck) as f64;
        Self { done: it.finished + it.timed_out, delay }
    }
}

impl<'a> Verdict<'a> {
    fn new(queue: &'a str, lots @ [first, second]: [Lot; 2]) -> Self {
        let is_noticeable = (first.delay - second.delay).abs() >= (LEAST_GAIN * first.delay.max(second.delay)).max(1.0);
        let better = match first.done == second.done {
            true => is_noticeable.then_some(usize::from(second.delay < first.delay)),
            false => Some(usize::from(second.done > first.done)),
        };
        Self { queue, lots, better }
    }

    /// In jobs, and then in seconds.
    fn gain(&self) -> (usize, f64) {
        let [first, second] = self.lots;
        (first.done.abs_diff(second.done), (first.delay - second.delay).abs())
    }

    fn words(&self) -> String {
        match (self.better, self.gain()) {
            (None, _) => String::new(),
            (_, (0, seconds)) => {
                let longer = self.lots[0].delay.max(self.lots[1].delay);
                format!("{} less delay (−{:.0}%)", span(seconds), 100.0 * seconds / longer)
            }
            (_, (jobs, _)) => format!("{} can run", counted(jobs, "more job")),
        }
    }

    fn row(&self, names: &[String; 2], class: &str) -> String {
        let better =
            self.better.map_or("about equal".into(), |at| format!(r#"<b class="side-{at}">{}</b>"#, names[at]));
        let [first, second] = self.lots.map(|lot| if lot.done > 0 { span(lot.delay) } else { "-".into() });
        format!(
            r#"<tr class="first {class}"><th class="label">{}</th><td class="label">{better}</td><td>{}</td><td class="figure">{first}</td><td class="figure">{second}</td></tr>"#,
            wrappable(self.queue),
            self.words()
        )
    }
}

pub fn section(runs: &[Summary; 2], queues: &[&str]) -> String {
    let names = runs.each_ref().map(|run| escape(&run.cluster).into_owned());
    let of_queue = |queue: &&str| runs.each_ref().map(|run| Lot::of(run.queues.get(*queue)));
    let mut all = Vec::from_iter(queues.iter().map(|queue| Verdict::new(queue, of_queue(queue))));
    // Those who would lose by the change come first.
    all.sort_by(|a, b| {
        let (own, other) = (a.gain(), b.gain());
        let side = |it: &Verdict| it.better.unwrap_or(2);
        side(a).cmp(&side(b)).then(other.0.cmp(&own.0)).then(other.1.total_cmp(&own.1))
    });
    let [worse, better, equal] = [Some(0), Some(1), None].map(|side| all.iter().filter(|it| it.better == side).count());
    let total = Verdict::new("All jobs together", runs.each_ref().map(|run| Lot::of(Some(&run.all))));
    let (mut shown, mut folded) = (total.row(&names, "all"), Vec::new());
    for (at, verdict) in all.chunk_by(|a, b| a.better == b.better).flat_map(|side| side.iter().enumerate()) {
        match at < MOST_OF_A_SIDE || all.len() <= MOST_OPEN {
            true => shown += &verdict.row(&names, ""),
            false => folded.push(verdict.row(&names, "")),
        }
    }
    let [first, second] = &names;
    let table = |rows: String| {
        let delays =
            names.each_ref().map(|name| format!(r#"<th class="figure label">Delay under {name}</th>"#)).concat();
        format!(
            r#"<div class="table"><table><tr><th>Queue</th><th>Better under</th><th>By</th>{delays}</tr>{rows}</table></div>"#
        )
    };
    let rest = match folded.len() {
        0 => String::new(),
        count => {
            format!("<details><summary>{}</summary>{}</details>", counted(count, "more queue"), table(folded.concat()))
        }
    };
    let (shown, better, least) = (table(shown), counted(better, "queue"), 100.0 * LEAST_GAIN);
    format!(
        r#"<section class="verdict"><h2>{second} is better for {better}, worse for {worse}, and about equal for {equal}</h2>
<p class="legend">Against {first}. Better means that more jobs can run, or else at least {least:.0}% less delay: the mean time that a job spends waiting, or on work that is thrown away.</p>
{shown}{rest}</section>"#
    )
}
