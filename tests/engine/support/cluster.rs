//! Plays the operator and the kubelets around one engine, and tells its decisions as short lines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use muster::engine::budget::{BudgetSpec, Count};
use muster::engine::placement::Flavor;
use muster::engine::placement::{Bound, NodeSpec};
use muster::engine::policy::{CohortSpec, Inactive, QueueSpec, Rules, Weight};
use muster::engine::reason::{Reason, Wait};
use muster::engine::resource_quota::{Footprint, ResourceQuota};
use muster::engine::units::{Priority, Time, WorkloadId};
use muster::engine::workload::{Assignment, Charged, Past, Rank, Reassigns, Run, Shape, Stage, Waiter};
use muster::engine::{Consumed, Decision, Engine, Victim};

use super::{Job, Queue, Seat, by_rank, labels};

/// How long a workload may drain before it is overdue.
const PATIENCE: Duration = Duration::from_secs(150);

/// All that the API would hold.
#[derive(Clone, Default)]
pub struct World {
    pub rules: Rules,
    /// The time of the last decision.
    pub now: Time,
    /// The weights of LocalQueues, and their usage as last stored.
    pub accounts: BTreeMap<String, (Weight, Option<(Consumed, Time)>)>,
    /// Each with its count as last stored.
    pub budgets: BTreeMap<String, (Arc<BudgetSpec>, Count)>,
    pub queues: BTreeMap<String, Arc<QueueSpec>>,
    pub cohorts: BTreeMap<String, Arc<CohortSpec>>,
    pub resource_quotas: BTreeMap<String, Vec<ResourceQuota>>,
    pub flavors: BTreeMap<String, Arc<Flavor>>,
    pub nodes: BTreeMap<String, Arc<NodeSpec>>,
    /// Of the one topology.
    pub levels: Vec<String>,
    /// Counts all that can leave a released gang without its nodes: edits, pods that land, and restarts.
    pub upsets: u32,
    pub work: BTreeMap<WorkloadId, Work>,
    pub claims: BTreeMap<WorkloadId, Assignment>,
}

#[derive(Clone)]
pub struct Work {
    pub job: Arc<Job>,
    pub rank: Rank,
    pub holding: Option<Holding>,
    pub past: Past,
    pub preemptions: u32,
}

#[derive(Clone)]
pub struct Holding {
    pub assignment: Assignment,
    pub reserved_at: Time,
    pub has_pods: bool,
    /// Its pods that are on nodes, once the scheduler has seen them.
    pub bound: Option<Vec<Bound>>,
    /// The same for those in a topology.
    pub seats: Vec<Seat>,
    pub moves_to: Option<Assignment>,
    /// The world's count at its admission.
    pub upsets: u32,
    pub stage: Stage,
    pub evicted_for: Option<WorkloadId>,
    pub in_waves: Option<Reason>,
    pub run: Run,
    gone_at: Option<Time>,
    deleted: bool,
}

impl Holding {
    fn new(assignment: Assignment, shape: &Shape, now: Time, upsets: u32) -> Self {
        let run = Run { reassigns: Reassigns::Freely, survives_eviction: true, ..Run::beginning(shape, now) };
        let (has_pods, bound, seats, moves_to, evicted_for, in_waves, gone_at, deleted) = Default::default();
        let (reserved_at, stage) = (now, Stage::Running);
        Self {
            assignment,
            reserved_at,
            has_pods,
            bound,
            seats,
            moves_to,
            upsets,
            stage,
            evicted_for,
            in_waves,
            run,
            gone_at,
            deleted,
        }
    }

    pub fn is_arriving(&self) -> bool {
        self.bound.is_none() && self.stage == Stage::Running
    }
}

impl Work {
    pub fn bound(&self) -> impl Iterator<Item = &Bound> {
        self.holding.iter().flat_map(|it| it.bound.iter().flatten().chain(it.seats.iter().map(|seat| &seat.pod)))
    }

    fn live_pods(&self) -> Footprint {
        let holding = self.holding.as_ref().filter(|holding| holding.has_pods);
        holding.map(|holding| self.job.shape.footprint(holding.assignment.counts())).unwrap_or_default()
    }

    fn state_to(&self, engine: &mut Engine) {
        let (rank, queue, shape) = (self.rank, self.job.queue.as_deref().map(Into::into), &self.job.shape);
        let Some(holding) = &self.holding else {
            let shape = Shape { was_preempted: self.preemptions > 0, ..shape.clone() };
            engine.submit_with(Waiter { rank, queue, shape: shape.into() }, self.past);
            return;
        };
        let may_create = !holding.has_pods && holding.stage == Stage::Running;
        engine.charge(Charged {
            moves_to: holding.moves_to.clone().filter(|_| holding.stage != Stage::Running),
            bound: self.bound().cloned().collect(),
            unbound: (holding.is_arriving() || holding.is_placed()).then(|| (shape.clone().into(), holding.to_come())),
            rank,
            queue,
            namespace: shape.namespace.clone(),
            reserved_at: holding.reserved_at,
            usage: holding.assignment.usage(shape),
            pods: self.live_pods(),
            promised: if may_create { shape.footprint(holding.assignment.counts()) } else { Footprint::default() },
            stage: holding.stage,
            evicted_for: holding.evicted_for,
            run: Run { was_preempted: self.preemptions > 0, ..holding.run.clone() },
        });
    }
}

impl World {
    /// What a new process would build. The namespaces are the same in every world.
    pub fn load(&self) -> Engine {
        let mut engine = Engine::new(self.rules);
        for (name, (weight, stored)) in &self.accounts {
            engine.open_account(&name.as_str().into(), *weight, stored.clone());
        }
        for name in ["team", "other"] {
            engine.set_namespace(&name.into(), Some(labels(&format!("name={name}"))));
        }
        engine.set_topology("racks", Some(self.levels.clone()));
        self.flavors.iter().for_each(|(name, it)| engine.set_flavor(&name.as_str().into(), Some((**it).clone())));
        self.nodes.iter().for_each(|(name, it)| _ = engine.set_node(&name.as_str().into(), Some((**it).clone())));
        self.cohorts.iter().for_each(|(name, spec)| engine.set_cohort(&name.as_str().into(), spec));
        self.queues.iter().for_each(|(name, spec)| engine.set_queue(&name.as_str().into(), Some((**spec).clone())));
        for (name, (spec, count)) in &self.budgets {
            engine.set_budget(&name.as_str().into(), Some((**spec).clone()), count.clone());
        }
        for (namespace, quotas) in &self.resource_quotas {
            engine.set_resource_quotas(&namespace.as_str().into(), quotas.clone());
        }
        self.work.values().flat_map(Work::bound).for_each(|pod| engine.replace_bound(None, Some(pod)));
        for work in self.work.values() {
            engine.replace_pods(&work.job.shape.namespace, &Footprint::default(), &work.live_pods());
            work.state_to(&mut engine);
        }
        self.claims.iter().for_each(|(id, assignment)| engine.restore_claim(*id, assignment.clone()));
        engine
    }
}

/// When the engine is made to go over all waiting work, beside when it sees a need.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Looks {
    #[default]
    Never,
    AfterEachStart,
    EverySecondToo,
}

#[derive(Default)]
pub struct Cluster {
    pub engine: Engine,
    pub world: World,
    pub now: Time,
    /// Admitted work makes its pods only on `make_pods`.
    pub slow_pods: bool,
    pub looks: Looks,
    /// If set, the engine puts off the searches beyond so many steps of a call.
    pub steps: Option<u64>,
    /// If set, collects each decision with the world that it was taken in.
    pub history: Option<Vec<(World, Decision)>>,
    arrivals: u64,
}

impl Cluster {
    pub fn new(queues: impl IntoIterator<Item = Queue>) -> Self {
        Self::under(Rules::default(), queues)
    }

    pub fn under(rules: Rules, queues: impl IntoIterator<Item = Queue>) -> Self {
        let mut cluster = Self { world: World { rules, ..World::default() }, ..Self::default() };
        cluster.world.flavors = ["default", "spot", "reserved"].map(|name| (name.into(), Arc::default())).into();
        cluster.restart();
        queues.into_iter().for_each(|queue| cluster.set_queue(queue));
        cluster
    }

    pub fn restart(&mut self) {
        self.engine = self.world.load();
        self.world.upsets += 1;
        let held = self.world.work.values().filter_map(|work| Some((&work.job, work.holding.as_ref()?)));
        self.engine.count_past(held.filter(|_| !self.world.budgets.is_empty()).filter_map(|(job, it)| {
            let (queue, payer) = (job.queue.as_deref()?.into(), job.shape.payer.clone().unwrap_or_default());
            Some((queue, payer, it.assignment.usage(&job.shape), it.reserved_at..self.now))
        }));
    }

    pub fn set_budget(&mut self, name: &str, spec: BudgetSpec) {
        let count = self.engine.count(&name.into(), self.now).unwrap_or(Count { until: self.now, ..Count::default() });
        self.engine.set_budget(&name.into(), Some(spec.clone()), count.clone());
        self.world.budgets.insert(name.into(), (spec.into(), count));
    }

    /// Has the next decision go over all waiting work, as any edit does.
    pub fn look_again(&mut self) {
        self.engine.set_cohort(&"unused".into(), &CohortSpec::default());
    }

    pub fn set_queue(&mut self, Queue { name, spec }: Queue) {
        self.engine.set_queue(&name.as_str().into(), Some(spec.clone()));
        self.world.queues.insert(name, spec.into());
    }

    pub fn delete_queue(&mut self, name: &str) {
        self.engine.set_queue(&name.into(), None);
        self.world
            .queues
            .insert(name.into(), QueueSpec { closed: Some(Inactive::Missing), ..Default::default() }.into());
    }

    pub fn set_flavor(&mut self, name: &str, flavor: Option<Flavor>) {
        self.engine.set_flavor(&name.into(), flavor.clone());
        self.world.flavors.remove(name);
        self.world.flavors.extend(flavor.map(|flavor| (name.into(), flavor.into())));
        self.world.upsets += 1;
    }

    /// From the first node on, pods are bound as they are made. Those of a deleted node stay until their work is gone,
    /// but in a topology they are made again.
    pub fn set_node(&mut self, name: &str, node: Option<NodeSpec>) {
        self.engine.set_node(&name.into(), node.clone());
        self.world.nodes.remove(name);
        let is_lost = |seat: &Seat| node.is_none() && seat.pod.node.as_str() == name;
        let hit = self.world.work.values().filter(|work| work.holding.iter().flat_map(|it| &it.seats).any(is_lost));
        for id in Vec::from_iter(hit.map(|work| work.rank.id)) {
            let mut lost = Vec::new();
            self.edit(id, |holding| lost.extend(holding.seats.extract_if(.., |seat| is_lost(seat))));
            lost.iter().for_each(|seat| self.engine.replace_bound(Some(&seat.pod), None));
        }
        self.world.nodes.extend(node.map(|node| (name.into(), node.into())));
        self.world.upsets += 1;
    }

    /// As an edit of its class does, whether it waits or runs.
    pub fn set_priority(&mut self, name: &str, priority: i32) {
        let id = self.id(name);
        let work = self.world.work.get_mut(&id).unwrap();
        if work.rank.priority() != Priority(priority) {
            work.rank = Rank::new(Priority(priority), work.rank.since, id);
            work.state_to(&mut self.engine);
            self.world.claims.remove(&id);
        }
    }

    /// Gives work the past of one that was preempted.
    pub fn was_preempted(&mut self, name: &str) {
        let id = self.id(name);
        let work = self.world.work.get_mut(&id).unwrap();
        work.preemptions += 1;
        work.state_to(&mut self.engine);
    }

    pub fn set_cohort(&mut self, name: &str, spec: CohortSpec) {
        self.engine.set_cohort(&name.into(), &spec);
        self.world.cohorts.insert(name.into(), spec.into());
    }

    pub fn open_account(&mut self, name: &str, weight: f64) {
        self.engine.open_account(&name.into(), Weight(weight), None);
        self.world.accounts.insert(name.into(), (Weight(weight), None));
    }

    /// Changes what running work says of itself.
    pub fn report(&mut self, name: &str, change: impl FnOnce(&mut Run)) {
        self.edit(self.id(name), |holding| change(&mut holding.run));
    }

    pub fn limit(&mut self, namespace: &str, quotas: impl Into<Vec<ResourceQuota>>) {
        let quotas = quotas.into();
        self.engine.set_resource_quotas(&namespace.into(), quotas.clone());
        self.world.resource_quotas.insert(namespace.into(), quotas);
    }

    /// Adds work without deciding. It is younger than all before it.
    pub fn arrive(&mut self, job: Job) {
        self.arrivals += 1;
        let id = WorkloadId(self.arrivals);
        let rank = Rank::new(job.priority, Time(self.arrivals as i64), id);
        let work = Work {
            job: job.into(),
            rank,
            holding: None,
            past: Past { since: self.now, evicted_for: None },
            preemptions: 0,
        };
        work.state_to(&mut self.engine);
        self.world.work.insert(id, work);
    }

    pub fn submit(&mut self, job: Job) -> Vec<String> {
        self.arrive(job);
        self.decide()
    }

    /// Sets the scene with work that must start at once, in this order.
    #[track_caller]
    pub fn run(&mut self, jobs: impl IntoIterator<Item = Job>) {
        for job in jobs {
            let started = format!("start {}", job.name);
            assert_eq!(self.submit(job), [started]);
        }
    }

    pub fn make_pods(&mut self, name: &str) -> Vec<String> {
        self.edit(self.id(name), |holding| holding.has_pods = true);
        self.decide()
    }

    /// The work and its pods are gone at once.
    pub fn finish(&mut self, name: &str) -> Vec<String> {
        self.release(self.id(name), false);
        self.decide()
    }

    /// Running work is deleted, and its pods take their time to stop.
    pub fn delete(&mut self, name: &str) -> Vec<String> {
        self.drain(self.id(name), None);
        self.decide()
    }

    /// Lets time pass. Each line begins with the time on the cluster's clock.
    pub fn pass(&mut self, seconds: u64) -> Vec<String> {
        let (end, mut lines) = (self.now + Duration::from_secs(seconds), Vec::new());
        loop {
            let gone_at = |work: &Work| work.holding.as_ref()?.gone_at;
            let next = self.world.work.values().filter_map(gone_at).chain(self.engine.next_deadline()).min();
            let tick = (self.looks == Looks::EverySecondToo).then(|| self.now + Duration::from_secs(1));
            let Some(next) = next.into_iter().chain(tick).min().filter(|next| *next <= end) else { break };
            self.now = self.now.max(next);
            let gone = self.world.work.values().filter(|work| gone_at(work).is_some_and(|at| at <= next));
            let gone: Vec<_> = gone.map(|work| (work.rank.id, !work.holding.as_ref().unwrap().deleted)).collect();
            gone.into_iter().for_each(|(id, requeue)| self.release(id, requeue));
            lines.extend(self.decide().into_iter().map(|line| format!("{}s: {line}", self.now.0 / 1000)));
            assert!(self.engine.next_deadline().is_none_or(|at| at > self.now), "a deadline stays in the past");
        }
        self.now = end;
        lines
    }

    pub fn decide(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.looks == Looks::EverySecondToo {
            self.look_again();
        }
        loop {
            self.bind_new_pods();
            let decisions = match self.steps {
                Some(steps) => self.engine.decide_within(self.now, steps),
                None => self.engine.decide(self.now),
            };
            let done = decisions.is_empty();
            if self.looks >= Looks::AfterEachStart && decisions.iter().any(|it| matches!(it, Decision::Admit { .. })) {
                self.look_again();
            }
            lines.extend(decisions.into_iter().map(|decision| self.carry_out(decision)));
            let claims = self.world.work.keys().filter_map(|id| Some((*id, self.engine.claim_of(*id)?.clone())));
            self.world.claims = claims.collect();
            assert!(lines.len() < 1000, "the engine does not come to rest");
            if done {
                for (name, (_, stored)) in &mut self.world.accounts {
                    *stored = self.engine.consumed(&name.as_str().into(), self.now).map(|used| (used, self.now));
                }
                for (name, (_, stored)) in &mut self.world.budgets {
                    *stored = self.engine.count(&name.as_str().into(), self.now).unwrap();
                }
                return lines;
            }
        }
    }

    fn bind_new_pods(&mut self) {
        let is_new = |work: &&Work| work.holding.as_ref().is_some_and(|it| it.has_pods && it.is_arriving());
        for id in Vec::from_iter(self.world.work.values().filter(is_new).map(|work| work.rank.id)) {
            let pods = self.world.schedule(id, &self.engine.pins(id));
            pods.iter().for_each(|pod| self.engine.replace_bound(None, Some(pod)));
            self.world.upsets += u32::from(!pods.is_empty());
            self.edit(id, |holding| holding.bound = Some(pods));
        }
        let is_placed = |work: &&Work| work.holding.as_ref().is_some_and(|it| it.has_pods && it.is_placed());
        for id in Vec::from_iter(self.world.work.values().filter(is_placed).map(|work| work.rank.id)) {
            let seats = self.world.seat(id);
            seats.iter().for_each(|seat| self.engine.replace_bound(None, Some(&seat.pod)));
            if !seats.is_empty() {
                self.world.upsets += 1;
                self.edit(id, |holding| holding.seats.extend(seats));
            }
        }
    }

    pub fn id(&self, name: &str) -> WorkloadId {
        *self.world.work.iter().find(|(_, work)| work.job.name == name).expect(name).0
    }

    pub fn holding(&self, name: &str) -> &Holding {
        self.world.work[&self.id(name)].holding.as_ref().expect(name)
    }

    pub fn wait(&self, name: &str) -> Wait {
        self.engine.wait(self.id(name)).expect(name)
    }

    pub fn why(&self, name: &str) -> String {
        self.wait(name).to_string()
    }

    /// A line on how each workload stands.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        let flavors = |assignment: &Assignment| {
            let each =
                assignment.0.iter().map(|it| (it.count, it.flavors.first().map_or("", |(_, name)| name.as_str())));
            format!("{:?}", Vec::from_iter(each))
        };
        self.world.work.iter().map(move |(id, Work { job, holding, .. })| match (holding, self.world.claims.get(id)) {
            (Some(holding), _) => {
                format!("- {} is {:?} with {}", job.name, holding.stage, flavors(&holding.assignment))
            }
            (None, Some(claim)) => format!("- {} claims {}", job.name, flavors(claim)),
            (None, None) => {
                format!("- {} waits: {}", job.name, self.engine.wait(*id).map_or("".into(), |it| it.to_string()))
            }
        })
    }

    fn name(&self, id: WorkloadId) -> &str {
        &self.world.work[&id].job.name
    }

    pub fn carry_out(&mut self, decision: Decision) -> String {
        self.world.now = self.now;
        if let Some(history) = &mut self.history {
            history.push((self.world.clone(), decision.clone()));
        }
        match decision {
            Decision::Admit { id, assignment, in_waves } => {
                self.world.claims.remove(&id);
                self.start(id, assignment, |holding| holding.in_waves = in_waves);
                format!("start {}", self.name(id))
            }
            Decision::Preempt { id, claim, victims } => {
                self.world.claims.insert(id, claim);
                self.evict(id, &victims)
            }
            Decision::TakeOver { id, claim, from } => {
                self.world.claims.remove(&from);
                self.world.claims.insert(id, claim);
                format!("{} takes over from {}", self.name(id), self.name(from))
            }
            Decision::Unclaim { id } => {
                self.world.claims.remove(&id);
                format!("unclaim {}", self.name(id))
            }
            Decision::Move { id, to } => {
                let line = format!("{} moves to {}", self.name(id), by_rank(&to).join(" "));
                let holding = self.world.work.get_mut(&id).and_then(|work| work.holding.as_mut()).unwrap();
                (holding.moves_to, holding.run.moved_at) = (Some(to), Some(self.now));
                line
            }
            Decision::Reassign { id, assignment, victims } => {
                let line = format!("{} goes on in {}", self.name(id), by_rank(&assignment).join(" "));
                self.edit(id, |it| {
                    it.assignment.0.iter_mut().zip(assignment.0).for_each(|(old, new)| old.domains = new.domains)
                });
                self.world.upsets += 1;
                if victims.is_empty() { line } else { format!("{line}, and {}", self.evict(id, &victims)) }
            }
            Decision::Spare { .. } | Decision::Withdraw { .. } => panic!("nothing was proposed"),
            Decision::Stop { id } => {
                self.drain(id, None);
                self.edit(id, |holding| holding.deleted = false);
                format!("stop {}", self.name(id))
            }
            Decision::Overdue { id } => {
                self.edit(id, |holding| holding.stage = Stage::Overdue);
                format!("overdue {}", self.name(id))
            }
        }
    }

    fn start(&mut self, id: WorkloadId, assignment: Assignment, edit: impl FnOnce(&mut Holding)) {
        let work = self.world.work.get_mut(&id).unwrap();
        edit(work.holding.insert(Holding::new(assignment, &work.job.shape, self.now, self.world.upsets)));
        let has_pods = !self.slow_pods;
        self.edit(id, |holding| holding.has_pods = has_pods);
    }

    fn evict(&mut self, id: WorkloadId, victims: &[Victim]) -> String {
        victims.iter().for_each(|victim| self.drain(victim.id, Some(id)));
        let mut each: Vec<_> = victims.iter().map(|victim| self.name(victim.id)).collect();
        each.sort_unstable();
        format!("{} evicts {}", self.name(id), each.join(", "))
    }

    fn drain(&mut self, id: WorkloadId, evicted_for: Option<WorkloadId>) {
        let (now, stops_in) = (self.now, self.world.work[&id].job.stops_in);
        self.edit(id, |holding| {
            holding.stage = Stage::Draining { overdue_at: now + PATIENCE };
            holding.gone_at = stops_in.map(|seconds| now + Duration::from_secs(seconds));
            (holding.evicted_for, holding.deleted) = (evicted_for, evicted_for.is_none());
        });
    }

    fn edit(&mut self, id: WorkloadId, change: impl FnOnce(&mut Holding)) {
        let work = self.world.work.get_mut(&id).unwrap();
        let before = work.live_pods();
        change(work.holding.as_mut().unwrap());
        self.engine.replace_pods(&work.job.shape.namespace, &before, &work.live_pods());
        work.state_to(&mut self.engine);
    }

    fn release(&mut self, id: WorkloadId, requeue: bool) {
        let mut work = self.world.work.remove(&id).unwrap();
        self.world.claims.remove(&id);
        self.engine.replace_pods(&work.job.shape.namespace, &work.live_pods(), &Footprint::default());
        work.bound().for_each(|pod| self.engine.replace_bound(Some(pod), None));
        if let Some(Holding { moves_to: Some(to), run, upsets, .. }) =
            work.holding.take_if(|it| requeue && it.moves_to.is_some())
        {
            self.world.work.insert(id, work);
            self.start(id, to, |holding| (holding.run.moved_at, holding.upsets) = (run.moved_at, upsets));
        } else if requeue {
            work.past = Past { since: self.now, evicted_for: work.holding.take().and_then(|it| it.evicted_for) };
            work.preemptions += 1;
            work.state_to(&mut self.engine);
            self.world.work.insert(id, work);
        } else {
            self.engine.remove(id);
        }
    }
}
