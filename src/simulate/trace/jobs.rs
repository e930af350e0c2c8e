//! The jobs of a trace, whichever form it came in.

use std::collections::HashMap;
use std::time::Duration;

use crate::engine::placement::Request;
use crate::engine::units::{Priority, Resources, Time};

/// As in a Workload.
pub const MOST_POD_SETS: usize = 18;

#[derive(Debug, Default)]
pub struct Trace {
    /// In the order of the file.
    pub rows: Vec<Row>,
    pub demands: Vec<Demand>,
    /// The date of the first submission.
    pub origin: Time,
    /// What was passed over.
    pub notes: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Row {
    pub name: Box<str>,
    pub line: u64,
    /// Since the first submission.
    pub submit: Time,
    pub duration: Duration,
    pub limit: Option<Duration>,
    pub priority: Priority,
    /// How long it takes to stop when it is made to.
    pub grace: Option<Duration>,
    /// All its time in the queue, and how often it was preempted, when it really ran.
    pub waited: Option<Duration>,
    pub evicted: Option<u32>,
    /// Its index in `Trace::demands`.
    pub demand: usize,
}

/// What many jobs have in common.
#[derive(Debug, PartialEq)]
pub struct Demand {
    /// In lower case, like the names of resources and flavors.
    pub queue: String,
    pub sets: Vec<Pods>,
    /// The first line that asks for it.
    pub line: u64,
}

/// One pod set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pods {
    /// Empty for the only one of a job.
    pub name: String,
    pub count: u32,
    /// Of one pod, without zeros.
    pub requests: Resources,
    /// Its levels are as they were written.
    pub topology: Request,
    /// Those that it can use. None stands for any.
    pub flavors: Vec<String>,
}

/// The index of each demand that a trace has.
#[derive(Default)]
pub struct Known(HashMap<(String, Vec<Pods>), usize>);

impl Known {
    pub fn index(&mut self, demands: &mut Vec<Demand>, Demand { queue, sets, line }: Demand) -> usize {
        *self.0.entry((queue, sets)).or_insert_with_key(|(queue, sets)| {
            demands.push(Demand { queue: queue.clone(), sets: sets.clone(), line });
            demands.len() - 1
        })
    }
}
