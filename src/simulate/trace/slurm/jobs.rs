//! Makes one job of the runs of a job that was requeued, and of the parts of a heterogeneous one.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::runs::{Run, Runs};
use crate::engine::units::Time;
use crate::simulate::trace::jobs::{Demand, Known, MOST_POD_SETS, Pods, Row, Trace};

/// After these the same ID goes on. After any other it is another job's, since Slurm uses IDs again.
const INTERRUPTED: [&str; 5] = ["REQUEUED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "RESIZING"];

/// The last run of a job stands for it, with the waits of all.
struct Job {
    last: Run,
    submit: Time,
    waited: Duration,
    sets: Vec<Pods>,
}

impl Job {
    fn of(run: Run) -> Self {
        Self { submit: run.eligible, waited: run.start.since(run.eligible), sets: run.sets.to_vec(), last: run }
    }

    fn goes_on(&self) -> bool {
        self.last.state.as_deref().is_some_and(|state| INTERRUPTED.contains(&state))
    }

    fn resume(&mut self, run: Run) {
        // A resized job keeps its work.
        let kept = if self.last.state.as_deref() == Some("RESIZING") { self.last.length } else { Duration::ZERO };
        let (line, length) = (self.last.line.min(run.line), kept + run.length);
        let next = Self::of(Run { line, length, ..run });
        *self = Self {
            submit: self.submit,
            waited: self.waited + if kept.is_zero() { next.waited } else { Duration::ZERO },
            ..next
        };
    }
}

fn join_runs(mut runs: Vec<Run>) -> Vec<Job> {
    // The outputs for two periods both have the jobs that span them, and the later has all of their time.
    runs.sort_by_key(|run| (run.start, std::cmp::Reverse(run.length)));
    let (mut jobs, mut places, mut seen) = (Vec::<Job>::new(), HashMap::<String, usize>::new(), HashSet::new());
    for run in runs.into_iter().filter(|run| seen.insert((run.id.clone(), run.start))) {
        match places.get(&run.id).copied().filter(|at| jobs[*at].goes_on()) {
            Some(at) => jobs[at].resume(run),
            None => {
                places.insert(run.id.clone(), jobs.len());
                jobs.push(Job::of(run));
            }
        }
    }
    jobs.sort_by_key(|job| job.last.line);
    jobs
}

/// The parts `7+0` and `7+1` start together, and hold their nodes until the last has ended.
fn join_parts(parts: Vec<Job>) -> Vec<Job> {
    let (mut jobs, mut places) = (Vec::<Job>::new(), HashMap::new());
    for mut part in parts {
        if let Some(at) = part.last.id.find('+') {
            part.last.id.truncate(at);
            let place = *places.entry((part.last.id.clone(), part.submit)).or_insert(jobs.len());
            if let Some(job) = jobs.get_mut(place).filter(|job| job.sets.len() + part.sets.len() <= MOST_POD_SETS) {
                job.last.length = job.last.length.max(part.last.length);
                job.sets.extend(part.sets);
                continue;
            }
        }
        jobs.push(part);
    }
    jobs
}

pub fn gather(Runs { all, origin, notes }: Runs) -> Trace {
    let (mut trace, mut known) = (Trace { origin, notes, ..Trace::default() }, Known::default());
    for Job { last: Run { id, line, queue, length, limit, .. }, submit, waited, mut sets } in join_parts(join_runs(all))
    {
        if sets.len() > 1 {
            (0..).zip(&mut sets).for_each(|(at, set): (u32, _)| set.name = format!("part-{at}"));
        }
        trace.rows.push(Row {
            name: id.into(),
            line,
            submit,
            duration: length,
            // Slurm lets a job overrun a little, and it has held its nodes for all of that time.
            limit: limit.map(|limit| limit.max(length)),
            waited: Some(waited),
            demand: known.index(&mut trace.demands, Demand { queue, sets, line }),
            ..Row::default()
        });
    }
    trace
}
