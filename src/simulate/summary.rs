//! The figures of one run, for each ClusterQueue and for all together. They are also the JSON output.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::curve::Curve;
use super::nodes::Course;
use super::replay::{Fate, Outcome};
use super::setup::{Route, Setup};
use super::trace::Trace;
use crate::engine::Engine;
use crate::engine::reason::Reason;
use crate::engine::units::{Amount, QueueName, ResourceName, Resources, Time, WorkloadId};
use crate::engine::workload::Rank;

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

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub workloads: usize,
    pub finished: usize,
    pub timed_out: usize,
    pub terminated: usize,
    /// They still waited when nothing more could happen.
    pub stuck: usize,
    pub evictions: usize,
    pub moves: usize,
    /// Evictions for a spent Budget, for maintenance or by the loss of a node.
    pub stops: usize,
    /// They last ran in several domains of the level that they ask for.
    pub scattered: usize,
    /// Of the jobs that are not stuck, if there are any.
    pub wait_seconds: Option<Waits>,
    /// The sum of those waits, and the part of it in which there was quota and only nodes were lacking.
    pub total_wait_seconds: Number,
    pub node_wait_seconds: Number,
    pub work_lost_seconds: Number,
    pub quota: ByResource,
    pub peak_usage: ByResource,
    pub mean_usage: ByResource,
    /// The mean usage over the quota, where there is quota.
    pub utilisation: ByResource,
    pub lost_resource_seconds: ByResource,
    #[serde(skip)]
    pub usage: BTreeMap<String, Curve>,
    #[serde(skip)]
    pub waiting: Curve,
}

pub type ByResource = BTreeMap<String, Number>;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Waits {
    pub median: Number,
    pub p95: Number,
    pub longest: Number,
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

/// In JSON it has a fraction only if it needs one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0 == self.0 as i64 as f64 { to.serialize_i64(self.0 as i64) } else { to.serialize_f64(self.0) }
    }
}

/// That of one queue, or else of all.
type QuotaOf<'a> = dyn Fn(Option<&QueueName>) -> Resources + 'a;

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
        let asked = routes.iter().flat_map(|route| route.shape.pod_sets[0].requests.iter().map(|(name, _)| name));
        let resources: BTreeSet<&ResourceName> = asked.chain(setup.resources.get("pods")).collect();
        let needs = routes.iter().map(|route| {
            let pods = &route.shape.pod_sets[0];
            (0..).zip(&resources).filter_map(|(at, name)| Some((at, pods.need(name, pods.count)?))).collect()
        });
        let end = outcomes.iter().filter_map(|outcome| Some(outcome.runs.last()?.1)).max().unwrap_or_default();
        let run = Played { trace, routes, outcomes, needs: needs.collect(), resources: Vec::from_iter(resources), end };
        let mut by_queue: BTreeMap<&QueueName, Vec<usize>> = BTreeMap::new();
        (0..).zip(&trace.rows).for_each(|(at, row)| by_queue.entry(&routes[row.demand].queue).or_default().push(at));
        let each = by_queue.iter().map(|(queue, jobs)| (queue.to_string(), run.figures(jobs, &quota(Some(queue)))));
        Self {
            cluster: name.into(),
            makespan_seconds: Number(end.since(Time(0)).as_secs_f64()),
            all: run.figures(&Vec::from_iter(0..outcomes.len()), &quota(None)),
            queues: each.collect(),
            stuck_reasons: run.stuck(engine),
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

struct Played<'a> {
    trace: &'a Trace,
    routes: &'a [Route],
    outcomes: &'a [Outcome],
    resources: Vec<&'a ResourceName>,
    /// By demand, what all its pods take of each resource, which goes by its index.
    needs: Vec<Vec<(usize, Amount)>>,
    end: Time,
}

impl Played<'_> {
    fn figures(&self, jobs: &[usize], quota: &Resources) -> Figures {
        let mut figures = Figures { workloads: jobs.len(), waiting: Curve::until(self.end), ..Figures::default() };
        let (mut waits, mut lost) = (Vec::new(), vec![0.0; self.resources.len()]);
        let (mut stays, mut queueing) = (Vec::new(), Vec::new());
        for (row, outcome) in jobs.iter().map(|job| (&self.trace.rows[*job], &self.outcomes[*job])) {
            *match outcome.fate {
                Fate::Finished => &mut figures.finished,
                Fate::OutOfTime => &mut figures.timed_out,
                Fate::Terminated => &mut figures.terminated,
                Fate::Waiting => &mut figures.stuck,
            } += 1;
            figures.evictions += outcome.preempted_for.len();
            figures.moves += outcome.moves.len();
            figures.stops += outcome.stops;
            figures.scattered += usize::from(outcome.is_scattered);
            figures.work_lost_seconds.0 += outcome.lost.as_secs_f64();
            self.needs[row.demand]
                .iter()
                .for_each(|(at, need)| lost[*at] += need.as_units() * outcome.lost.as_secs_f64());
            stays.extend(outcome.runs.iter().flat_map(|run| [(run.0, true, row.demand), (run.1, false, row.demand)]));
            if outcome.fate != Fate::Waiting {
                figures.node_wait_seconds.0 += outcome.lacked_nodes.as_secs_f64();
                let queued = std::iter::once(row.submit).chain(outcome.runs.iter().map(|run| run.1));
                let spells = queued.zip(outcome.runs.iter().map(|run| run.0)).filter(|(from, to)| from < to);
                waits.push(spells.clone().map(|(from, to)| to.since(from)).sum::<Duration>());
                queueing.extend(spells.flat_map(|(from, to)| [(from, 1), (to, -1)]));
            }
        }
        queueing.sort_unstable();
        queueing.into_iter().for_each(|(at, change)| figures.waiting.shift(at, Amount::units(change)));
        stays.sort_unstable();
        let mut curves = vec![Curve::until(self.end); self.resources.len()];
        for (at, begins, demand) in stays {
            self.needs[demand].iter().for_each(|(it, need)| curves[*it].shift(at, if begins { *need } else { -*need }));
        }
        for ((name, curve), lost) in self.resources.iter().zip(curves).zip(lost) {
            let quota = quota.get(name).as_units();
            let mean = curve.mean();
            figures.quota.insert(name.to_string(), Number(quota));
            figures.peak_usage.insert(name.to_string(), Number(curve.peak.as_units()));
            figures.mean_usage.insert(name.to_string(), Number(mean));
            figures.utilisation.extend((quota > 0.0).then(|| (name.to_string(), Number(mean / quota))));
            figures.lost_resource_seconds.insert(name.to_string(), Number(lost));
            figures.usage.insert(name.to_string(), curve);
        }
        waits.sort_unstable();
        figures.total_wait_seconds = Number(waits.iter().fold(0.0, |sum, wait| sum + wait.as_secs_f64()));
        let percentile = |part: usize| Number(waits[(waits.len() * part).div_ceil(100) - 1].as_secs_f64());
        figures.wait_seconds = (!waits.is_empty()).then(|| Waits {
            median: percentile(50),
            p95: percentile(95),
            longest: percentile(100),
        });
        figures
    }

    fn stuck(&self, engine: &Engine) -> Vec<Stuck> {
        let Self { trace, routes, .. } = self;
        let jobs = (0..).zip(&trace.rows).zip(self.outcomes).filter(|(_, outcome)| outcome.fate == Fate::Waiting);
        let mut ranks: Vec<Rank> =
            jobs.map(|((id, row), _)| Rank::new(row.priority, row.submit, WorkloadId(id))).collect();
        // Only those at the front of a line are told their reason in full.
        ranks.sort_unstable();
        let mut found: Vec<Stuck> = Vec::new();
        let mut places = BTreeMap::new();
        for rank in ranks {
            let row = &trace.rows[rank.id.0 as usize];
            let (route, wait) = (&routes[row.demand], engine.wait(rank.id));
            let reason = route.barred.as_ref().map(|(code, _)| *code).or(wait.as_ref().map(|it| it.reason.code()));
            let place = *places.entry((&route.queue, reason)).or_insert_with(|| {
                let message =
                    route.barred.clone().map(|(_, text)| text).or(wait.map(|it| dated(it.reason, trace.origin)));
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
