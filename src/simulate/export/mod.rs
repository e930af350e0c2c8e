//! Makes the two inputs of a simulation from the objects of a live cluster.

mod objects;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::replace;

use serde::Deserialize;

use super::flavors::Usable;
pub use super::manifests::{KINDS, is_namespaced};
use super::trace::{ExportedJob, Pods};
use crate::api::builtin::{Namespace, Node, ResourceQuota};
use crate::api::history::{Outcome, RecordedSet, Run, RunRecord};
use crate::api::kueue::conditions::{ADMITTED, EVICTED, FINISHED, PREEMPTED};
use crate::api::kueue::{ClusterQueue, LocalQueue, ResourceFlavor};
use crate::api::published_settings::PublishedSettings;
use crate::api::quantity::checked;
use crate::api::{Job, Key, Meta, Object, Stamp, Uid, Workload, keys};
use crate::engine::placement::{Flavor, NodeSpec};
use crate::engine::units::{Amount, FlavorName, Resources, Time};
use crate::settings::charges::Charges;
use crate::settings::choices::Choices;
use crate::state::runs::evidence;
pub use objects::Objects;
use objects::{all, keep, keep_reachable, name, text, written};

#[derive(Default)]
pub struct Export {
    objects: Objects,
    queues: BTreeSet<Key>,
    charges: &'static Charges,
    /// The `activeDeadlineSeconds` of Jobs.
    deadlines: BTreeMap<Uid, u32>,
    recorded: BTreeMap<Uid, Past>,
    usable: Usable,
    pub entries: Vec<ExportedJob>,
    /// How many Workloads each remark is true of.
    pub remarks: BTreeMap<&'static str, usize>,
}

/// The recorded runs of one Workload.
struct Past {
    last: RunRecord,
    earlier: Earlier,
}

/// The runs before some other.
#[derive(Clone, Copy, Default)]
struct Earlier {
    runs: u32,
    preemptions: u32,
    seconds: u64,
}

impl Earlier {
    fn add(&mut self, run: &Run) {
        self.runs += 1;
        self.preemptions += u32::from(run.outcome == Outcome::Preempted);
        self.seconds += between(run.started, run.ended);
    }
}

fn between(from: Stamp, to: Stamp) -> u64 {
    to.time().since(from.time()).as_secs()
}

fn usable(objects: &Objects) -> Usable {
    let flavors = all::<ResourceFlavor>(objects).filter_map(|it| {
        let (flavor, meta) = (ResourceFlavor::deserialize(it).ok()?, Meta::deserialize(&it["metadata"]).ok()?);
        Some((name(it).into(), flavor.spec.to_engine(&meta)))
    });
    let nodes: Vec<NodeSpec> = all::<Node>(objects).filter_map(|it| Some(Node::deserialize(it).ok()?.0)).collect();
    Usable::new(flavors.collect::<BTreeMap<FlavorName, Flavor>>(), &Vec::from_iter(&nodes))
}

impl Export {
    /// If the objects are those of `one_namespace`, only what its work can reach is kept.
    pub fn new(mut objects: Objects, one_namespace: bool) -> Self {
        if one_namespace {
            keep_reachable(&mut objects);
        }
        let namespaces =
            all::<LocalQueue>(&objects).map(|local_queue| text(local_queue, "/metadata/namespace").into()).collect();
        keep::<Namespace>(&mut objects, "/metadata/name", &namespaces);
        keep::<ResourceQuota>(&mut objects, "/metadata/namespace", &namespaces);
        let queues = all::<LocalQueue>(&objects).chain(all::<ClusterQueue>(&objects));
        let queues = queues.map(|it| Key::new(text(it, "/metadata/namespace"), name(it))).collect();
        let published = all::<PublishedSettings>(&objects).find(|it| name(it) == keys::MUSTER);
        // What cannot be read here stops the simulation, with the reason.
        let settings = published.and_then(|it| Choices::deserialize(&it["spec"]).ok()?.settings().ok());
        Self {
            usable: usable(&objects),
            objects,
            queues,
            charges: settings.unwrap_or_default().charges,
            ..Self::default()
        }
    }

    pub fn cluster_queues(&self) -> usize {
        all::<ClusterQueue>(&self.objects).count()
    }

    pub fn yaml(&self) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
        let each =
            KINDS.iter().flat_map(|kind| self.objects.get(kind).into_iter().flatten().map(|it| written(kind, it)));
        each.map(|manifest| Ok(format!("---\n{}", serde_saphyr::to_string(&manifest)?))).collect()
    }

    pub fn remark(&mut self, remark: &'static str) {
        *self.remarks.entry(remark).or_default() += 1;
    }

    /// Before its Workload is added.
    pub fn add_job(&mut self, job: &Object<Job>) {
        let seconds = job.body.spec.active_deadline_seconds.and_then(|seconds| seconds.try_into().ok());
        self.deadlines.extend(seconds.map(|seconds| (job.meta.uid.clone(), seconds)));
    }

    pub fn add(&mut self, object: &Object<Workload>, now: Time) {
        let Workload { spec, status } = &object.body;
        let past = self.recorded.remove(&object.meta.uid);
        let Some(duration) = run_time(&object.body, now) else {
            return self.remark("are left out, as they have never run and so have no duration");
        };
        let deadline = object.meta.controller.as_ref().and_then(|owner| self.deadlines.get(&owner.uid).copied());
        let preemptions = status.evictions().filter(|it| it.reason == PREEMPTED).map(|it| it.count);
        let job = ExportedJob {
            waited: waited(object, past),
            evicted: Some(preemptions.fold(0, u32::saturating_add)),
            name: object.meta.key().to_string(),
            submit: object.meta.creation_timestamp,
            priority: spec.priority.unwrap_or(0),
            limit: spec.maximum_execution_time_seconds.into_iter().chain(deadline).min(),
            duration,
            ..ExportedJob::default()
        };
        let admitted_in = status.admission.as_ref().map(|admission| Key::cluster(&admission.cluster_queue));
        let named = [object.meta.key().sibling(&spec.queue_name)].into_iter().chain(admitted_in);
        let assigned = status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
        let used = assigned.flat_map(|set| set.flavors.values().map(|flavor| (Some(&*set.name), flavor.as_str())));
        if !self.push(job, named, &evidence::pod_sets(&object.body, self.charges), &Vec::from_iter(used)) {
            return;
        }
        if status.admission.is_none() && spec.pod_sets.iter().any(|set| !set.template.claims().is_empty()) {
            self.remark("hold no quota, and are written without the devices that they claim");
        }
        if !status.is_finished() {
            self.remark("have not finished, and are written with the time that they have run so far");
        }
    }

    /// Before any Workload is added. The last run of each stands for it, unless it still exists.
    pub fn add_recorded(&mut self, record: RunRecord) {
        match self.recorded.get_mut(&record.uid) {
            Some(past) if past.last.run.id() < record.run.id() => {
                past.earlier.add(&replace(&mut past.last, record).run)
            }
            Some(past) => past.earlier.add(&record.run),
            None => _ = self.recorded.insert(record.uid.clone(), Past { last: record, earlier: Earlier::default() }),
        }
    }

    /// After all Workloads are added.
    pub fn add_deleted(&mut self) {
        for Past { last: record, earlier } in std::mem::take(&mut self.recorded).into_values() {
            let (run, is_whole) = (&record.run, earlier.runs == record.run.earlier_evictions);
            let job = ExportedJob {
                waited: is_whole.then(|| between(record.submitted, run.started).saturating_sub(earlier.seconds)),
                evicted: is_whole.then(|| earlier.preemptions + u32::from(run.outcome == Outcome::Preempted)),
                name: Key::new(&record.namespace, &record.workload).to_string(),
                submit: record.submitted,
                priority: record.priority,
                limit: record.time_limit_seconds,
                duration: between(run.started, run.ended),
                ..ExportedJob::default()
            };
            let named = [Key::new(&record.namespace, &record.local_queue), Key::cluster(&record.run.cluster_queue)];
            // The record does not say which of several pod sets had which flavor.
            let used = run.used.iter().filter(|_| record.pod_sets.len() == 1).map(|it| (None, it.flavor.as_str()));
            if self.push(job, named.into_iter(), &record.pod_sets, &Vec::from_iter(used)) {
                self.remark("are deleted, and are written from the record of their last run");
            }
        }
    }

    /// Fills in its queue and its pods, and says whether it has both. `used` has the flavors that it ran on, each
    /// with its pod set if that is known.
    fn push(
        &mut self,
        job: ExportedJob,
        mut queues: impl Iterator<Item = Key>,
        sets: &[RecordedSet],
        used: &[(Option<&str>, &str)],
    ) -> bool {
        let Some(queue) = queues.find(|queue| self.queues.contains(queue)) else {
            self.remark("are left out, as their queue is gone");
            return false;
        };
        if sets.is_empty() {
            self.remark("are left out, as they have no pods");
            return false;
        }
        let pods = |set: &RecordedSet| {
            let all = checked(&set.requests);
            let requests = Resources::from_iter(
                all.iter().filter(|(_, each)| *each > Amount::ZERO).map(|(name, each)| (name.clone(), each)),
            );
            let own = used.iter().filter(|(of, _)| of.is_none_or(|name| name == set.name)).map(|(_, flavor)| *flavor);
            let mut topology = set.topology_request.as_ref().and_then(|it| it.to_engine().ok()).unwrap_or_default();
            // It may have been admitted with fewer pods than its slices were cut for.
            if topology.slices.first().is_some_and(|slice| !set.count.is_multiple_of(slice.size)) {
                topology.slices.clear();
            }
            Pods {
                name: if sets.len() > 1 { set.name.clone() } else { String::new() },
                count: set.count.min(i32::MAX.unsigned_abs()),
                flavors: self.usable.names(set.placement(), &requests, &own.collect()),
                requests,
                topology,
            }
        };
        let (grace, sets) = (sets.iter().filter_map(|set| set.grace_seconds).max(), sets.iter().map(pods).collect());
        self.entries.push(ExportedJob { queue: queue.to_string(), grace, sets, ..job });
        true
    }
}

/// All its time in the queue, if it is not there now. Without a record of its earlier runs, their draining counts too.
fn waited(object: &Object<Workload>, past: Option<Past>) -> Option<u64> {
    let present @ (evictions, started) = evidence::run_id(&object.body.status)?;
    let earlier = past.map(|Past { last, mut earlier }| {
        if last.run.id() < present {
            earlier.add(&last.run);
        }
        earlier
    });
    let counted = object.body.status.accumulated_past_execution_time_seconds.map_or(0, u64::from);
    let ran = earlier.filter(|it| it.runs == evictions).map_or(counted, |it| it.seconds);
    Some(between(object.meta.creation_timestamp, started).saturating_sub(ran))
}

/// The seconds of its last admission. Once it has been evicted, only the sum of all is known.
fn run_time(Workload { spec, status }: &Workload, now: Time) -> Option<u64> {
    let conditions = &status.conditions;
    if let Some(admitted) = conditions.if_true(ADMITTED) {
        let end = conditions.if_true(FINISHED).map_or(now, |finished| finished.last_transition_time.time());
        return Some(end.since(admitted.last_transition_time.time()).as_secs());
    }
    let timed_out = conditions.if_true(EVICTED).is_some_and(|it| it.reason.ends_with("MaximumExecutionTimeExceeded"));
    let beyond_limit = spec.maximum_execution_time_seconds.filter(|_| timed_out).map(|limit| u64::from(limit) + 1);
    beyond_limit.or(status.accumulated_past_execution_time_seconds.map(u64::from))
}
