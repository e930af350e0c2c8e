//! Releases the pods that a running Job makes while older ones still terminate.
//!
//! The webhook gates such a pod. It is released as soon as there is room for it: in its Workload's reservation, or
//! beside that in the queue, where it is charged on top until the old pod is gone. Nobody is evicted for it.

use std::time::Duration;

use serde_json::{Value, json};

use super::adapted;
use super::operator::Operator;
use super::pods::{Link, PodRef};
use super::step::{Step, Task, Verdict};
use super::world::World;
use crate::cluster::patch::{Patch, Target};

/// Nothing tells a pod that its Workload has gone.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

impl Operator {
    /// Gives room to the replacements that fit, and returns whether there were any.
    pub(super) fn grant_replacements(&mut self) -> bool {
        let mut any = false;
        for task in std::mem::take(&mut self.replacing) {
            while let Some(pod) = self.grant_next(&task) {
                self.restate(task.clone());
                self.agenda.touch(pod);
                any = true;
            }
        }
        any
    }

    fn grant_next(&mut self, task: &Task) -> Option<Task> {
        let record = self.world.records.get_mut(task)?;
        let queue = record.entry.as_ref()?.cluster_queue.as_ref()?;
        let replacements = record.replacements.as_mut()?;
        let (.., extra) = replacements.next.as_ref()?;
        if !extra.is_empty() && !self.world.engine.fits_extra(&(*queue.name).into(), extra) {
            self.replacing.insert(task.clone());
            return None;
        }
        let (pod, uid, _) = replacements.next.take()?;
        replacements.granted.insert(uid);
        Some(Task::Pod(pod))
    }
}

/// `None` unless the pod has the gate. One that no Workload of Muster's counts has nothing to wait for.
pub fn decide(world: &World, pod: &PodRef) -> Option<Verdict> {
    let others = pod.body.awaits_room.as_ref().filter(|_| !pod.meta.is_deleting())?;
    let record = Link::all_of(pod).iter().find_map(|link| world.records.get(world.records.of_pods(link)?));
    if record.is_some_and(|record| !record.has_granted(&pod.meta.uid)) || adapted::awaits_pin(world, pod) {
        return Some(Verdict::default().or_at(Some(world.now + LOOK_AGAIN), world.now));
    }
    let gates: Value = others.iter().map(|name| json!({"name": name})).collect();
    Some(Step::urgent(Patch::merge(Target::of(pod), json!({"spec": {"schedulingGates": gates}}))).into())
}
