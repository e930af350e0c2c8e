//! Random configurations and events, the same for the same seed.

use fastrand::Rng;

use muster::engine::placement::{Flavor, Test};
use muster::engine::policy::{CohortSpec, Inactive, ResourceGroup, Strategy, Victims};
use muster::engine::requests::Role;
use muster::engine::resource_quota::{PodClass, ResourceQuota, Scope};
use muster::engine::units::{Amount, Priority, Time};
use muster::engine::workload::{Stage, Start};

use super::policies::{Policies, Policy};
use crate::support::*;

const QUEUES: [&str; 4] = ["a", "b", "c", "d"];
const COHORTS: [&str; 3] = ["root", "left", "right"];
const NODES: [&str; 5] = ["m0", "m1", "n2", "n3", "n4"];
const FLAVORS: [&str; 2] = ["default", "spot"];
const NAMESPACES: [&str; 2] = ["team", "other"];

pub struct Story {
    pub cluster: Cluster,
    /// Events and decisions, in order.
    pub log: Vec<String>,
    rng: Rng,
    policies: Policies,
    /// With the index of their priority class.
    jobs: Vec<(String, usize)>,
    classes: [i32; 4],
    has_nodes: bool,
}

impl Story {
    pub fn new(seed: u64, on: &'static [Policy]) -> Self {
        let mut policies = Policies::new(seed, on);
        let mut story = Self {
            cluster: policies.cluster(),
            has_nodes: !seed.is_multiple_of(3) || policies.are_about_nodes(),
            policies,
            log: Vec::new(),
            rng: Rng::with_seed(seed),
            jobs: Vec::new(),
            classes: [0, 1, 2, 3],
        };
        story.cluster.slow_pods = story.rng.bool();
        (0..COHORTS.len()).for_each(|index| story.edit_cohort(index));
        QUEUES.into_iter().for_each(|name| story.edit_queue(name));
        NAMESPACES.into_iter().for_each(|name| story.edit_resource_quota(name));
        NODES.into_iter().for_each(|name| story.edit_node(name));
        story
    }

    /// Plays one event, and then waits until this time.
    pub fn step_until(&mut self, end: Time) {
        let lines = self.event();
        self.log.extend(lines);
        let lines = self.cluster.decide();
        self.log.extend(lines);
        while self.cluster.now < end {
            self.log.extend(self.cluster.pass(1));
        }
    }

    /// Plays one event, and then waits until the engine has no deadline within a second.
    pub fn step(&mut self) {
        self.step_until(self.cluster.now);
        for _ in 0..200 {
            if self.cluster.engine.next_deadline().is_none_or(|at| at > Time(self.cluster.now.0 + 1000)) {
                return;
            }
            self.log.extend(self.cluster.pass(1));
        }
        panic!("the engine does not come to rest");
    }

    fn event(&mut self) -> Vec<String> {
        match self.rng.u8(..110) {
            0..45 => (0..self.rng.u8(1..=2)).for_each(|_| self.arrive()),
            45..70 => return self.touch_work(),
            70..88 => {
                let seconds = self.pick([2, 5, 20, 200]);
                self.log.push(format!("{seconds}s pass"));
                return self.cluster.pass(seconds);
            }
            88..92 => {
                let name = self.pick(QUEUES);
                self.edit_queue(name);
            }
            92..94 => {
                let index = self.rng.usize(..COHORTS.len());
                self.edit_cohort(index);
            }
            94..96 => {
                let name = self.pick(NAMESPACES);
                self.edit_resource_quota(name);
            }
            96..101 => {
                let name = self.pick(NODES);
                self.edit_node(name);
            }
            101..103 => self.edit_flavor(),
            103..106 => self.edit_class(),
            _ => {
                self.log.push("restart".into());
                self.cluster.restart();
            }
        }
        Vec::new()
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.usize(..N)]
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }

    fn touch_work(&mut self) -> Vec<String> {
        let Some(index) = self.rng.choice(0..self.jobs.len()) else { return Vec::new() };
        let name = self.jobs[index].0.clone();
        let holding = self.cluster.world.work[&self.cluster.id(&name)].holding.as_ref();
        let running = holding.filter(|holding| holding.stage == Stage::Running);
        if running.is_some_and(|holding| !holding.has_pods) && self.rng.u8(..4) > 0 {
            self.log.push(format!("{name} makes its pods"));
            return self.cluster.make_pods(&name);
        }
        let drains = running.is_some() && self.rng.bool();
        self.jobs.remove(index);
        self.log.push(format!("{name} {}", if drains { "is deleted" } else { "is gone" }));
        if drains { self.cluster.delete(&name) } else { self.cluster.finish(&name) }
    }

    fn arrive(&mut self) {
        let name = format!("w{}", self.log.len());
        let class = self.rng.usize(..self.classes.len());
        let mut job = job(&name, self.pick(QUEUES), 1).priority(self.classes[class]).namespace(self.pick(NAMESPACES));
        job = job.starting(self.pick([Start::Gang, Start::Waves, Start::Elsewhere]));
        job.stops_in = self.pick([Some(2), Some(5), Some(5), Some(30), Some(30), Some(60), Some(170), None]);
        let is_gang = job.shape.start == Start::Gang;
        job.queue.take_if(|_| is_gang && self.one_in(6));
        let mut sets = Vec::new();
        for index in 0..self.pick([1, 1, 1, 2]) {
            let requests = format!("cpu={} memory={}", self.pick([1, 1, 1, 1, 2, 2, 3, 5]), self.pick([0, 0, 1, 1, 3]));
            let class = PodClass { priority_class: self.one_in(3).then(|| "high".into()), ..Default::default() };
            let count = self.rng.u32(1..=3);
            let least = if is_gang { self.rng.u32(1..=count) } else { count };
            let mut text = format!("{least}..={count} x {requests} {:?}", class.priority_class);
            job = if index == 0 { job } else { job.and(1) };
            job = job.pods(count).at_least(least).made_of(&pod([container("main", Role::App, &requests, "")]), class);
            job = self.policies.wish(job);
            let request = job.shape.pod_sets[index].topology.iter().map(|it| &it.request).filter(|it| it.is_stated);
            text.extend(request.map(|it| format!(" in {:?}, required: {}", it.level, it.is_required)));
            sets.push(text);
        }
        let job = self.policies.dress(if is_gang && self.has_nodes { job.on_nodes() } else { job });
        let Job { queue, priority, shape, stops_in, .. } = &job;
        let (namespace, start) = (&shape.namespace, (shape.start, shape.limit));
        self.log.push(format!("{name}: {queue:?} {namespace} {priority:?} {start:?} {sets:?} stops in {stops_in:?}"));
        self.jobs.push((name, class));
        self.cluster.arrive(job);
    }

    /// Limits on borrowing and lending are valid only below a cohort.
    fn quotas(&mut self, most: i64, has_parent: bool) -> (Vec<ResourceGroup>, String) {
        let flavors = [("default", "cpu=0 memory=0"), ("spot", "cpu=0 memory=0")];
        let (mut group, mut text) = (group(&flavors[..self.pick([1, 1, 2])]), String::new());
        for (flavor, quotas) in &mut group.flavors {
            for (quota, resource) in quotas.iter_mut().zip(&group.resources) {
                let nominal = self.rng.i64(0..=most);
                let [borrow, lend] =
                    [4, nominal].map(|most| (has_parent && self.one_in(4)).then(|| self.rng.i64(0..=most)));
                quota.nominal = Amount::units(nominal);
                (quota.borrowing_limit, quota.lending_limit) = (borrow.map(Amount::units), lend.map(Amount::units));
                text += &format!(" [{flavor} {resource} {nominal}, borrow {borrow:?}, lend {lend:?}]");
            }
        }
        (vec![group], text)
    }

    /// A cohort's parent stands before it in the list, so there is no cycle.
    fn edit_cohort(&mut self, index: usize) {
        let parent = (index > 0 && !self.one_in(5)).then(|| COHORTS[self.rng.usize(..index)]);
        let (groups, text) = self.quotas(1, parent.is_some());
        self.log.push(format!("cohort {} under {parent:?}{text}", COHORTS[index]));
        let spec = CohortSpec { parent: parent.map(Into::into), groups, weight: self.policies.weight(), fault: None };
        self.cluster.set_cohort(COHORTS[index], spec);
    }

    fn edit_node(&mut self, name: &str) {
        if self.has_nodes {
            let (cpu, pool, state) = (self.pick([2, 4, 4, 6, 8]), self.pick(FLAVORS), self.rng.u8(..8));
            let mut spec = racked(name, cpu);
            spec.labels.insert("pool".into(), pool.into());
            self.log.push(format!(
                "node {name}: {cpu} in {pool}{}",
                [", deleted", ", cordoned", ""][state.min(2) as usize]
            ));
            self.cluster.set_node(name, (state > 0).then(|| if state == 1 { cordoned(spec) } else { spec }));
        }
    }

    fn edit_flavor(&mut self) {
        let name = self.pick(FLAVORS);
        let node_labels = labels(&if self.one_in(4) { String::new() } else { format!("pool={name}") });
        let flavor = Some(Flavor {
            node_labels,
            autoscaled: self.one_in(6),
            topology: self.policies.topology_of(name),
            ..Default::default()
        })
        .filter(|_| !self.one_in(10));
        self.log.push(format!("flavor {name}: {flavor:?}"));
        self.cluster.set_flavor(name, flavor);
    }

    fn edit_class(&mut self) {
        let (class, value) = (self.rng.usize(..self.classes.len()), self.rng.i32(0..4));
        self.classes[class] = value;
        let members: Vec<&String> = self.jobs.iter().filter(|(_, own)| *own == class).map(|(name, _)| name).collect();
        self.log.push(format!("class of {members:?}: {value}"));
        members.into_iter().for_each(|name| self.cluster.set_priority(name, value));
    }

    fn edit_queue(&mut self, name: &str) {
        if self.one_in(25) {
            self.log.push(format!("queue {name} is deleted"));
            return self.cluster.delete_queue(name);
        }
        let cohort = (!self.one_in(6)).then(|| self.pick(COHORTS));
        let (groups, text) = self.quotas(8, cohort.is_some());
        let queue = queue(name, 0).with(|spec| {
            (spec.cohort, spec.groups) = (cohort.map(Into::into), groups);
            spec.strategy = if self.one_in(5) { Strategy::Strict } else { Strategy::BestEffort };
            spec.closed = self.one_in(20).then_some(Inactive::Stopped);
            spec.fungibility.stop_at_borrowing = self.rng.bool();
            spec.fungibility.stop_at_preempting = self.rng.bool();
            spec.fungibility.rather_preempt_than_borrow = self.one_in(4);
            let policy = &mut spec.preemption;
            policy.within_queue =
                self.pick([Victims::None, Victims::LowerPriority, Victims::LowerOrNewerEqualPriority]);
            policy.reclaim = self.pick([Victims::None, Victims::LowerPriority, Victims::Any]);
            policy.while_borrowing = (policy.reclaim != Victims::None && self.one_in(3)).then_some(Priority(1));
            self.policies.tune(spec);
        });
        let spec = &queue.spec;
        let policy = (spec.strategy, &spec.closed, spec.fungibility, spec.preemption, spec.weight, spec.tuning);
        self.log.push(format!("queue {name} under {cohort:?}{text} {policy:?}"));
        self.cluster.set_queue(queue);
    }

    fn edit_resource_quota(&mut self, namespace: &str) {
        let hard = format!("cpu={} pods={}", self.rng.u8(4..=14), self.rng.u8(3..=12));
        let scopes = Vec::from_iter(self.one_in(3).then_some(Scope::PriorityClass(Test::Exists)));
        let exists = self.rng.bool();
        self.log.push(format!("ResourceQuota in {namespace}: {:?}", exists.then_some((&hard, &scopes))));
        self.cluster
            .limit(namespace, Vec::from_iter(exists.then(|| ResourceQuota { scopes, ..resource_quota(&hard) })));
    }
}
