//! The policies that a story can be played under. They have their own dice, so the rest of a story is the same.

use std::time::Duration;

use fastrand::Rng;
use muster::engine::policy::{FairStrategies, QueueSpec, Rules, Strategy, Tuning, Weight};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    FairSharing,
    Usage,
    Wait,
    MinRuntime,
    LeastWorkLost,
    Backfill,
}

/// Each alone, and together.
pub const CHOICES: [&[Policy]; 8] = {
    use Policy::*;
    [
        &[FairSharing],
        &[Usage],
        &[Wait],
        &[MinRuntime],
        &[LeastWorkLost],
        &[Backfill],
        &[Usage, Wait, MinRuntime, LeastWorkLost, Backfill],
        &[FairSharing, Wait, MinRuntime, LeastWorkLost, Backfill],
    ]
};

pub struct Policies {
    on: &'static [Policy],
    rng: Rng,
}

impl Policies {
    pub fn new(seed: u64, on: &'static [Policy]) -> Self {
        Self { on, rng: Rng::with_seed(!seed) }
    }

    /// Mostly, if it is on.
    fn applies(&mut self, policy: Policy) -> bool {
        self.on.contains(&policy) && self.rng.u8(..4) > 0
    }

    pub fn cluster(&mut self) -> Cluster {
        let strategies = [FairStrategies::Both, FairStrategies::FinalShare, FairStrategies::InitialShare];
        let rules = Rules {
            fair_sharing: self.rng.choice(strategies).filter(|_| self.on.contains(&Policy::FairSharing)),
            usage_half_life: Duration::from_secs(100),
            max_borrowed_protection: Duration::from_secs(30),
        };
        let mut cluster = Cluster::under(rules, []);
        for (name, weight) in [("x", 1.0), ("y", 2.0)] {
            cluster.open_account(name, weight);
        }
        cluster
    }

    pub fn weight(&mut self) -> Weight {
        Weight([0.0, 0.5, 1.0, 1.0, 3.0][self.rng.usize(..5)])
    }

    pub fn tune(&mut self, spec: &mut QueueSpec) {
        let [wait, min_runtime] = [Policy::Wait, Policy::MinRuntime]
            .map(|policy| Duration::from_secs(if self.applies(policy) { self.rng.u64(2..60) } else { 0 }));
        let [least_work_lost, backfill] = [Policy::LeastWorkLost, Policy::Backfill].map(|policy| self.applies(policy));
        spec.tuning =
            Tuning { any_limit: false, movable: false, wait, min_runtime, least_work_lost, backfill, terminate: false };
        spec.weight = self.weight();
        // Decay can change a strict queue's head between two looks, which a restart would see sooner.
        if self.on.contains(&Policy::Usage) {
            spec.strategy = Strategy::BestEffort;
        }
    }

    pub fn dress(&mut self, mut job: Job) -> Job {
        if self.applies(Policy::Backfill) {
            job = job.within(self.rng.u64(5..300));
        }
        if self.on.contains(&Policy::Usage) {
            job = job.through(["x", "y"][self.rng.usize(..2)]);
        }
        job
    }
}
