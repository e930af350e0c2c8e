//! The figures of one run, for each ClusterQueue and for all together. They are also the JSON output.

use std::collections::BTreeMap;

use serde::Serialize;

use super::curve::Curve;
use super::figures::{Figures, Number};
use super::nodes::Course;
use super::played::Played;
use super::replay::{Fate, Outcome};
use super::route::Route;
use super::setup::Setup;
use super::trace::Trace;
use crate::engine::Engine;
use crate::engine::reason::Reason;
use crate::engine::units::{Amount, QueueName, Time, WorkloadId};
use crate::engine::workload::{Rank, Usage};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The configuration's file.
    pub cluster: String,
    /// From the first submission until the last job is gone.
    pub makespan_seconds: Number,
    #[serde(flatten)]
    pub all: Figures,
    /// The ClusterQueues that got jobs.
    pub queues: BTreeMap<String, Figures>,
    pub stuck_reasons: Vec<Stuck>,
    /// For each flavor that has nodes, from its widest level to the hostname.
    pub fragmentation: Vec<Domains>,
}

/// The domains of one level of one flavor.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Domains {
    pub flavor: String,
    pub level: String,
    pub domains: usize,
    /// How many had no pod.
    pub mean_free: Number,
    /// How many the same free capacity could have made up.
    pub mean_possible: Number,
    #[serde(skip)]
    pub free: Curve,
    #[serde(skip)]
    pub possible: Curve,
}

impl Domains {
    fn new(Course { flavor, level, domains, steps }: &Course, end: Time) -> Self {
        let [free, possible] = [0, 1].map(|part| {
            let (mut curve, mut last) = (Curve::until(end), 0);
            for (at, count) in steps.iter().map(|(at, counts)| (*at, counts[part] as i64)).chain([(end, 0)]) {
                curve.shift(at, Amount::units(count - std::mem::replace(&mut last, count)));
            }
            curve
        });
        let (mean_free, mean_possible) = (Number(free.mean()), Number(possible.mean()));
        Self {
            flavor: flavor.to_string(),
            level: level.clone(),
            domains: *domains,
            mean_free,
            mean_possible,
            free,
            possible,
        }
    }
}

/// The stuck jobs of one queue that have one reason, and the first in line of them.
#[derive(Debug, Serialize)]
pub struct Stuck {
    pub queue: String,
    pub reason: &'static str,
    pub workloads: usize,
    pub first: String,
    pub line: u64,
    pub message: String,
}

/// That of one queue, or else of all.
type QuotaOf<'a> = dyn Fn(Option<&QueueName>) -> Usage + 'a;

impl Summary {
    pub(super) fn new(
        name: &str,
        (setup, quota): (&Setup, &QuotaOf),
        trace: &Trace,
        routes: &[Route],
        outcomes: &[Outcome],
        courses: &[Course],
        engine: &Engine,
    ) -> Self {
        let sets = routes.iter().flat_map(|route| &route.shape.pod_sets);
        let asked = sets.flat_map(|set| set.requests.iter().map(|(name, _)| name));
        let resources = asked.chain(setup.resources.get("pods")).collect();
        let end = outcomes.iter().filter_map(|outcome| Some(outcome.runs.last()?.1)).max().unwrap_or_default();
        let run = Played { trace, routes, outcomes, resources, end };
        let mut by_queue: BTreeMap<&QueueName, Vec<usize>> = BTreeMap::new();
        (0..).zip(&trace.rows).for_each(|(at, row)| by_queue.entry(&routes[row.demand].queue).or_default().push(at));
        let each = by_queue.iter().map(|(queue, jobs)| (queue.to_string(), run.figures(jobs, &quota(Some(queue)))));
        Self {
            cluster: name.into(),
            makespan_seconds: Number(end.since(Time(0)).as_secs_f64()),
            all: run.figures(&Vec::from_iter(0..outcomes.len()), &quota(None)),
            queues: each.collect(),
            stuck_reasons: stuck(&run, engine),
            fragmentation: courses.iter().map(|course| Domains::new(course, end)).collect(),
        }
    }

    pub fn headline(&self) -> String {
        let Figures { workloads, finished, .. } = self.all;
        format!("{finished} of {workloads} jobs finished in {}", span(self.makespan_seconds.0))
    }

    /// A sentence on the jobs that can never start, and one for each of their reasons.
    pub fn stuck(&self) -> Option<(String, Vec<String>)> {
        let each = self.stuck_reasons.iter().map(|it| {
            format!("{} in {}, first {} (line {}): {}", it.workloads, it.queue, it.first, it.line, it.message)
        });
        let Figures { stuck, workloads, .. } = self.all;
        let lead =
            format!("{stuck} of {workloads} jobs are stuck: they would wait for ever, and are left out of the waits");
        (stuck > 0).then(|| (lead, each.collect()))
    }
}

/// The engine's times count from the start of the trace.
fn dated(mut reason: Reason, origin: Time) -> String {
    if let Reason::Nodes { misfit, .. } = &mut reason {
        misfit.due = misfit.due.map(|(nodes, from)| (nodes, from.shifted(origin.0)));
    }
    reason.to_string()
}

fn stuck(Played { trace, routes, outcomes, .. }: &Played, engine: &Engine) -> Vec<Stuck> {
    let jobs = (0..).zip(&trace.rows).zip(*outcomes).filter(|(_, outcome)| outcome.fate == Fate::Waiting);
    let mut ranks: Vec<Rank> = jobs.map(|((id, row), _)| Rank::new(row.priority, row.submit, WorkloadId(id))).collect();
    // Only those at the front of a line are told their reason in full.
    ranks.sort_unstable();
    let mut found: Vec<Stuck> = Vec::new();
    let mut places = BTreeMap::new();
    for rank in ranks {
        let row = &trace.rows[rank.id.0 as usize];
        let (route, wait) = (&routes[row.demand], engine.wait(rank.id));
        let reason = route.barred.as_ref().map(|(code, _)| *code).or(wait.as_ref().map(|it| it.reason.code()));
        let place = *places.entry((&route.queue, reason)).or_insert_with(|| {
            let message = route.barred.clone().map(|(_, text)| text).or(wait.map(|it| dated(it.reason, trace.origin)));
            found.push(Stuck {
                queue: route.queue.to_string(),
                reason: reason.unwrap_or("PendingEvaluation"),
                workloads: 0,
                first: row.name.to_string(),
                line: row.line,
                message: message.unwrap_or_else(|| "It waits behind earlier work".into()),
            });
            found.len() - 1
        });
        found[place].workloads += 1;
    }
    found.sort_by(|a, b| a.queue.cmp(&b.queue));
    found
}

/// In its two largest units, such as `2h05m`.
pub fn span(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 10.0 => format!("{}s", decimal(seconds)),
        all @ ..60 => format!("{all}s"),
        all @ ..3600 => format!("{}m{:02}s", all / 60, all % 60),
        all @ ..86400 => format!("{}h{:02}m", all / 3600, all / 60 % 60),
        all => format!("{}d{:02}h", all / 86400, all / 3600 % 24),
    }
}

/// With fewer decimals the larger it is.
pub fn decimal(value: f64) -> String {
    let scale = 10_f64.powi(2 - (value.abs().max(1.0).log10() as i32).min(2));
    ((value * scale).round() / scale).to_string()
}
