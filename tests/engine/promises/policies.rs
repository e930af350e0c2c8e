//! The policies that a story can be played under. They have their own dice, so the rest of a story is the same.

use std::time::Duration;

use fastrand::Rng;
use muster::engine::placement::HOSTNAME;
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
    /// The default flavor has one, and in some stories the other has too.
    Topology,
    Movable,
    AnyLimit,
    /// The engine puts off every search that it can.
    Haste,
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

/// The same for those that are about nodes.
pub const ON_NODES: [&[Policy]; 6] = {
    use Policy::*;
    [
        &[AnyLimit],
        &[Topology],
        &[Topology, Movable],
        &[Topology, FairSharing, AnyLimit],
        &[Topology, Backfill],
        &[Topology, Movable, AnyLimit, Wait, MinRuntime, LeastWorkLost, Backfill],
    ]
};

pub const IN_HASTE: [&[Policy]; 3] = {
    use Policy::*;
    [
        &[Haste, Topology],
        &[Haste, Topology, FairSharing, AnyLimit],
        &[Haste, Topology, Movable, AnyLimit, Wait, MinRuntime, LeastWorkLost, Backfill],
    ]
};

pub struct Policies {
    on: &'static [Policy],
    rng: Rng,
    /// The flavors that have the topology, and its levels.
    placing: &'static [&'static str],
    levels: &'static [&'static str],
}

impl Policies {
    pub fn new(seed: u64, on: &'static [Policy]) -> Self {
        let placing =
            &["default", "spot"][..if on.contains(&Policy::Topology) { 1 + (seed / 4 % 2) as usize } else { 0 }];
        let levels = &[RACK, HOSTNAME][..if seed % 5 == 4 { 1 } else { 2 }];
        Self { on, rng: Rng::with_seed(!seed), placing, levels }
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
        cluster.steps = self.on.contains(&Policy::Haste).then_some(0);
        cluster.set_levels(self.levels);
        self.placing.iter().for_each(|name| cluster.set_flavor(name, Some(in_racks(""))));
        cluster
    }

    pub fn are_about_nodes(&self) -> bool {
        ON_NODES.contains(&self.on) || IN_HASTE.contains(&self.on)
    }

    pub fn topology_of(&self, flavor: &str) -> Option<String> {
        self.placing.contains(&flavor).then(|| "racks".into())
    }

    /// Has the last pod set ask for something, or for nothing.
    pub fn wish(&mut self, job: Job) -> Job {
        if self.placing.is_empty() {
            return job;
        }
        match self.rng.u8(..6) {
            0 | 1 => job.in_one(RACK),
            2 => job.in_one(self.levels[self.levels.len() - 1]),
            3 => job.wishing(|request| request.level = Some(RACK.into())),
            _ => job.packed(),
        }
    }

    pub fn weight(&mut self) -> Weight {
        Weight([0.0, 0.5, 1.0, 1.0, 3.0][self.rng.usize(..5)])
    }

    pub fn tune(&mut self, spec: &mut QueueSpec) {
        let [wait, min_runtime] = [Policy::Wait, Policy::MinRuntime]
            .map(|policy| Duration::from_secs(if self.applies(policy) { self.rng.u64(2..60) } else { 0 }));
        let [least_work_lost, backfill] = [Policy::LeastWorkLost, Policy::Backfill].map(|policy| self.applies(policy));
        let [any_limit, movable] = [Policy::AnyLimit, Policy::Movable].map(|policy| self.applies(policy));
        spec.tuning = Tuning { any_limit, movable, wait, min_runtime, least_work_lost, backfill, terminate: false };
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
