//! What is measured, and at which size. docs/performance.md defines each figure.

mod churn;
mod drain;
mod gangs;
mod hand_over;
mod jobs;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use muster_e2e::{ApiServer, contest::Contender};

use crate::{figures::Figures, options::Options, plan::Plan, stage::Stage};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    /// Waiting Workloads that all fit
    Drain,
    /// From the finish of one Workload to the admission of the next, in a full queue
    HandOver,
    /// Workloads of three sizes arrive, borrow, preempt and finish
    Churn,
    /// Jobs with pods, under the stock controllers and scheduler
    Jobs,
    /// Waiting gangs with all kinds of topology request, on 5,000 nodes
    Gangs,
    /// The hand-over, with a far larger backlog in many queues
    Scale,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub workloads: usize,
    pub queues: usize,
}

/// One scenario with one contender.
struct Bout<'a> {
    title: String,
    contender: &'a Contender,
    options: &'a Options,
    size: Size,
}

impl Bout<'_> {
    fn stage<'a>(&'a self, server: &'a ApiServer, plan: &'a Plan) -> Stage<'a> {
        Stage { title: self.title.clone(), server, contender: self.contender, plan, options: self.options }
    }
}

impl Scenario {
    pub fn size(self, options: &Options) -> Size {
        let (workloads, queues) = match self {
            Self::Drain => (3_000, 10),
            Self::HandOver => (10_000, 1),
            Self::Churn => (15_000, 30),
            Self::Jobs => (300, 10),
            Self::Gangs => (1_000, 10),
            Self::Scale => (100_000, 1_000),
        };
        let workloads = options.workloads.unwrap_or(workloads);
        Size { workloads, queues: options.queues.unwrap_or(queues).min(workloads) }
    }

    pub fn run(self, contender: &Contender, options: &Options) -> Result<Figures> {
        let bout = Bout { title: format!("{self}, {}", contender.name), contender, options, size: self.size(options) };
        match self {
            Self::Drain => drain::run(&bout),
            Self::HandOver | Self::Scale => hand_over::run(&bout),
            Self::Churn => churn::run(&bout),
            Self::Jobs => jobs::run(&bout),
            Self::Gangs => gangs::run(&bout),
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} Workloads in {} queue{}", self.workloads, self.queues, if self.queues == 1 { "" } else { "s" })
    }
}
