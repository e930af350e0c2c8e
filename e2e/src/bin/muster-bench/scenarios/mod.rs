//! What is measured, and at which size. docs/performance.md defines each figure.

mod bursts;
mod churn;
mod crowded;
mod drain;
mod fair;
mod gangs;
mod groups;
mod hand_over;
mod jobs;
mod site;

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
    /// The hand-over under fair sharing, in one cohort where each Workload has a shape of its own
    Fair,
    /// The hand-over in a calm queue, while all the work of another is evicted
    Evictions,
    /// The same, while gated pods flood another
    Gated,
    /// The same, while gangs wait for 5,000 busy nodes; Muster only
    Crowded,
    /// What a group of pods costs, against one of a tenth its size; Muster only
    Groups,
    /// The hand-over, with a far larger backlog in many queues
    Scale,
    /// The hand-over beside 150,000 pods, 5,000 nodes and 1,000 wide queues, also during scrapes; Muster only
    Site,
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
            Self::Fair => (1_000, 100),
            Self::Evictions | Self::Gated => (5_000, 1),
            Self::Crowded => (50, 1),
            Self::Groups => (2_000, 1),
            Self::Scale => (100_000, 1_000),
            Self::Site => (150_000, 1_000),
        };
        let workloads = options.workloads.unwrap_or(workloads);
        Size { workloads, queues: options.queues.unwrap_or(queues).min(workloads) }
    }

    pub fn has_peer(self, options: &Options) -> bool {
        match self {
            Self::Crowded | Self::Groups | Self::Site => false,
            Self::Scale => options.peer_at_scale,
            _ => true,
        }
    }

    pub fn run(self, contender: &Contender, options: &Options) -> Result<Figures> {
        let bout = Bout { title: format!("{self}, {}", contender.name), contender, options, size: self.size(options) };
        match self {
            Self::Drain => drain::run(&bout),
            Self::HandOver | Self::Scale => hand_over::run(&bout),
            Self::Churn => churn::run(&bout),
            Self::Jobs => jobs::run(&bout),
            Self::Gangs => gangs::run(&bout),
            Self::Fair => fair::run(&bout),
            Self::Evictions => bursts::evictions(&bout),
            Self::Gated => bursts::gated_pods(&bout),
            Self::Crowded => crowded::run(&bout),
            Self::Groups => groups::run(&bout),
            Self::Site => site::run(&bout),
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
        write!(f, "{} in {} queue{}", self.workloads, self.queues, if self.queues == 1 { "" } else { "s" })
    }
}
