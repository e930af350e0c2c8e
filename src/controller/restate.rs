//! Tells the engine where a Workload or PodGroup stands, from the cache and its record alone.
//!
//! The same code runs after an event and after a restart, which is why both reach the same books.

use super::hold::Hold;
use super::operator::Operator;
use super::queue_status::Entry;
use super::step::Task;
use super::{pod_group, workload};
use crate::api::meta::Key;
use crate::engine::workload::{Assignment, Holder, Past, Waiter};

pub enum Standing {
    /// It is over, or is represented by something else.
    Absent,
    Held(Hold),
    /// With the claim that the API shows for it.
    Waits(Waiter, Past, Option<Assignment>),
    Holds(Holder),
}

impl Operator {
    pub(super) fn restate(&mut self, task: Task) {
        let world = &mut self.world;
        let stated = match &task {
            Task::Workload(key) => world.cache.workloads.get(key).cloned().map(|object| {
                let (standing, entry) = workload::standing(world, &object);
                (standing, entry, object.meta.generation)
            }),
            Task::PodGroup(key) => world
                .cache
                .pod_groups
                .get(key)
                .cloned()
                .map(|object| (pod_group::standing(world, &object), None, object.meta.generation)),
            _ => None,
        };
        let (Some((standing, entry, generation)), Some(record)) = (stated, world.records.get_mut(&task)) else {
            return;
        };
        (record.line, record.hold, record.generation) = (None, None, generation);
        if record.replacements.as_ref().is_some_and(|replacements| replacements.next.is_some()) {
            self.replacing.insert(task.clone());
        }
        match standing {
            Standing::Absent => world.engine.remove(record.id),
            Standing::Held(hold) => {
                world.engine.remove(record.id);
                record.hold = Some(hold);
            }
            Standing::Waits(waiter, past, claim) => {
                record.line = Some((waiter.queue.clone(), world.engine.submit_with(waiter, past)));
                if let Some(claim) = claim.filter(|_| !record.known) {
                    world.engine.restore_claim(record.id, claim);
                }
            }
            Standing::Holds(holder) => world.engine.hold(holder),
        }
        record.known = true;
        let (before, mut victims) =
            (std::mem::replace(&mut record.entry, entry.clone()), std::mem::take(&mut record.victims));
        self.recount(before, entry);
        self.restate_stranded(&task);

        // An eviction that is not written yet waits for this work's claim, and is called off without one.
        victims.retain(|victim| self.world.records.get(victim).is_some_and(|victim| victim.evict.is_some()));
        victims.iter().for_each(|victim| self.stir(victim.clone()));
        if let Some(record) = self.world.records.get_mut(&task) {
            record.victims = victims;
        }
        self.touch_with_owner(task);
    }

    fn restate_stranded(&mut self, task: &Task) {
        let stated = workload::stranded_standing(&self.world, task);
        let Some(record) = self.world.records.get_mut(task).filter(|it| stated.is_some() || it.stranded.is_some())
        else {
            return;
        };
        let (holder, entry) = stated.unzip();
        match holder {
            Some(holder) => self.world.engine.hold(holder),
            None => self.world.engine.remove(record.stranded_id()),
        }
        let before = std::mem::replace(&mut record.stranded, entry.clone().map(Box::new));
        self.recount(before.map(|entry| *entry), entry);
    }

    pub(super) fn forget(&mut self, task: &Task) {
        if let Some(record) = self.world.records.close(task) {
            self.world.engine.remove(record.id);
            self.world.engine.remove(record.stranded_id());
            self.recount(record.entry, None);
            self.recount(record.stranded.map(|entry| *entry), None);
            record.victims.into_iter().for_each(|victim| self.stir(victim));
        }
    }

    fn recount(&mut self, before: Option<Entry>, after: Option<Entry>) {
        if before != after {
            self.world.totals.replace(before.as_ref(), after.as_ref());
            before.iter().chain(&after).flat_map(Entry::queues).for_each(|queue| self.agenda.nudge(queue));
            if before.as_ref().is_some_and(|entry| entry.usage.is_some()) {
                for flavor in self.world.cache.flavors.all().filter(|flavor| flavor.meta.is_deleting()) {
                    self.agenda.nudge(Task::Flavor(flavor.meta.key()));
                }
            }
            let shared = |entry: &&Entry| entry.usage.is_some() && self.world.settings.rules.fair_sharing.is_some();
            for queue in before.iter().chain(&after).filter(shared).filter_map(|entry| entry.cluster_queue.as_ref()) {
                for cohort in self.world.engine.cohorts_above(&(*queue.name).into()) {
                    self.agenda.touch(Task::Cohort(Key::cluster(cohort.as_str())));
                }
            }
        }
    }
}
