//! The first two promises: what must hold when work gets quota, passes its checks, or gains a pod.
//!
//! Muster learns late that room has come free, but charges for it from the moment that it decides. So whatever it knew
//! of work, the true books must bear each admission at the revision where it is stored, under some limits that it could
//! have known.

use muster_e2e::{Change, View, kinds::*, quantity::millis};

use super::{
    Observer, Step, Verdict, Work,
    books::{grants, requests},
    known::State,
    quota::{Member, Tree, Usage, amount},
    require,
    settings::{Node, RESOURCES, Stop},
};
use crate::stage::CARDS;

impl Observer {
    pub(super) fn judge_admission(&mut self, step: &Step) -> Verdict {
        let (work, mut since) = (step.after, step.after.undecided_at);
        if step.reserves() {
            self.seen.admissions += 1;
            self.seen.admissions_under_one_limit += usize::from(!self.settings.tree_has_changed(&work.queue, since));
            self.seen.admissions_of_claims += usize::from(work.reserved.keys().any(|(_, resource)| resource == CARDS));
            self.is_open(work, since)?;
            if !self.is_spent(work) {
                self.quota_is_real(work, "its admission", &work.reserved, since)?;
            }
            self.gang_is_whole(step)?;
            self.gang_has_nodes(step)?;
        }
        if work.has_started() && !step.before.has_started() {
            if !step.reserves() {
                self.seen.passed_checks += 1;
                since = step.before.workload.as_ref().map_or(since, View::revision);
                self.is_not_held(work, since)?;
            }
            self.checks_have_passed(step, since)?;
        }
        self.seen.stragglers += work.stragglers - step.before.stragglers;
        if step.change.kind == POD && work.live() > step.before.live() { self.pod_is_covered(step) } else { Ok(()) }
    }

    fn is_open(&self, work: &Work, since: u64) -> Verdict {
        let queue = &work.queue;
        let offers = |it: &Member| it.is_open() && work.reserved.keys().all(|slot| it.quotas.contains_key(slot));
        require(self.settings.queues.knowable(since).any(|state| state.get(queue).is_some_and(offers)), 1, || {
            format!("ClusterQueue {queue} is missing, stopped or being deleted, or does not offer {:?}", work.reserved)
        })?;
        let mut local = self.settings.local_queues.knowable(since).filter_map(|state| state.get(&work.namespace));
        require(local.any(|it| it.stop == Stop::None && it.cluster_queue == *queue), 1, || {
            format!("its LocalQueue is missing or stopped, or does not lead to {queue}")
        })
    }

    fn is_not_held(&self, work: &Work, since: u64) -> Verdict {
        let mut queue = self.settings.queues.knowable(since).map(|state| state.get(&work.queue).map(|it| it.stop));
        let mut local = self.settings.local_queues.knowable(since).map(|it| it.get(&work.namespace).map(|it| it.stop));
        let admits = |stop: Option<Stop>| stop.unwrap_or_default() == Stop::None;
        require(queue.any(admits) && local.any(admits), 1, || "it passed its checks while its queue was stopped".into())
    }

    fn checks_have_passed(&self, Step { change, after, .. }: &Step, since: u64) -> Verdict {
        let is_met = |(name, flavors): &(String, Vec<String>)| {
            let applies = flavors.is_empty() || after.reserved.keys().any(|(flavor, _)| flavors.contains(flavor));
            let mut states = change.items("/status/admissionChecks").iter();
            !applies || states.any(|check| check["name"] == *name && check["state"] == "Ready")
        };
        let mut queues = self.settings.queues.knowable(since).map(|state| state.get(&after.queue));
        require(queues.any(|queue| queue.is_none_or(|queue| queue.checks.iter().all(is_met))), 1, || {
            "it is admitted before its checks are Ready".into()
        })
    }

    pub(super) fn quota_is_real(&mut self, work: &Work, what: &str, taken: &Usage, since: u64) -> Verdict {
        let (queue, usage) = (&work.queue, self.usage());
        let quotas = self.settings.queues.now().get(queue).into_iter().flat_map(|queue| &queue.quotas);
        let mut quotas = quotas.filter(|(slot, _)| taken.contains_key(slot));
        let borrows = usage.get(queue).is_some_and(|own| quotas.any(|(slot, quota)| amount(own, slot) > quota.nominal));
        self.seen.borrowing_admissions += usize::from(borrows);

        // Writes overtake each other. What a queue was given while it was out of the tree may be stored before this.
        let was_away = |other: &Work| {
            self.settings.trees(other.undecided_at).any(|tree| tree.root(&other.queue) != tree.root(queue))
        };
        let usage = self.usage_of(|other| other.reserved_at <= since || !was_away(other));
        let overdraft = |tree: Tree| taken.keys().find_map(|slot| tree.overdraft(queue, slot, &usage));
        let overdrafts: Option<Vec<String>> = self.settings.trees(since).map(overdraft).collect();
        require(overdrafts.is_none(), 1, || {
            let charged = self.works.values().filter(|work| taken.keys().any(|slot| work.charge.contains_key(slot)));
            let charged: String =
                charged.map(|it| format!("\n  {} in {}: {:?}", it.name, it.queue, it.charge)).collect();
            let mut overdrafts = overdrafts.unwrap_or_default();
            overdrafts.dedup();
            format!("{what} takes {}:{charged}", overdrafts.join(", or under earlier limits "))
        })
    }

    /// It is admitted with all of its pods, and those that Muster makes fit the ResourceQuota beside those that live or are due.
    fn gang_is_whole(&self, Step { change, after, .. }: &Step) -> Verdict {
        if !after.is_group() {
            return Ok(());
        }
        let (count, size) = (grants(change).map(|(_, count, _)| count).sum::<i64>(), after.size);
        require(count + after.succeeded.len() as i64 >= size, 2, || {
            format!("it is admitted with {count} of its {size} pods")
        })?;
        let Some(quota) = self.settings.get(RESOURCE_QUOTA, &after.namespace, "quota") else { return Ok(()) };
        let cpus =
            |usage: &Usage| usage.iter().filter(|((_, it), _)| it == "cpu").map(|(_, amount)| amount).sum::<i128>();
        let is_due = |work: &Work| work.owner.is_some() && work.made_since_reserved == 0 && work.may_run();
        let neighbours = self.works.values().filter(|work| work.namespace == after.namespace);
        let taken =
            |work: &Work| if is_due(work) { cpus(&work.reserved) } else { cpus(&requests(work.charged_pods())) };
        let (taken, hard) = (neighbours.map(taken).sum::<i128>(), millis(&quota.at("/spec/hard")["requests.cpu"]));
        require(taken <= hard, 2, || format!("its admission takes the ResourceQuota to {taken}m, over {hard}m"))
    }

    /// Each pod set fits its flavor's nodes, beside the pods that Muster must have seen bound.
    fn gang_has_nodes(&self, Step { change, after, .. }: &Step) -> Verdict {
        if !after.is_gang() {
            return Ok(());
        }
        let seen = self.settings.pod_watch.by(after.undecided_at);
        let bound = self.works.values().flat_map(Work::bound).filter(|(_, at)| *at <= seen);
        let bound: Vec<&Change> = bound.map(|(pod, _)| pod).collect();
        for (template, count, flavors) in grants(change) {
            let (flavor, needs) = (flavors.text("/cpu"), RESOURCES.map(|resource| template.requested(resource)));
            let places_on = |(name, node): (&String, &Node)| {
                let on_it = || bound.iter().filter(|pod| pod.text("/spec/nodeName") == name);
                let free =
                    |at: usize| node.allocatable[at] - on_it().map(|pod| pod.requested(RESOURCES[at])).sum::<i128>();
                (0..needs.len()).filter_map(|at| free(at).max(0).checked_div(needs[at])).min().unwrap_or_default()
            };
            let places = |nodes: &State<Node>| nodes.iter().filter(|(_, it)| it.flavor == flavor).map(places_on).sum();
            let most: i128 = self.settings.nodes.knowable(after.undecided_at).map(places).max().unwrap_or_default();
            require(most >= count.into(), 2, || {
                format!("the nodes of {flavor} have room for {most} of its {count} pods")
            })?;
        }
        Ok(())
    }

    /// A pod that appears, or loses its gate, is within its reservation. Beside one that terminates, the queue must have
    /// room for both, unless no webhook was there to hold it.
    fn pod_is_covered(&mut self, Step { change, before, after }: &Step) -> Verdict {
        self.seen.pods += 1;
        let none = Usage::new();
        let reserved = if after.has_started() { &after.reserved } else { &none };
        let exceeds = |usage: &Usage| usage.iter().any(|(slot, used)| *used > amount(reserved, slot));
        let staying = requests(after.live_pods().filter(|pod| !pod.is_terminating() || pod.uid() == change.uid()));
        require(!exceeds(&staying), if after.is_group() && reserved.is_empty() { 2 } else { 1 }, || {
            format!("with pod {}, its pods request {staying:?}, and it was admitted with {reserved:?}", change.name())
        })?;
        if !exceeds(&requests(after.live_pods())) {
            return Ok(());
        }
        let since = match before.pod(change) {
            Some(_) => after.born_at(change),
            None if after.is_job() => {
                self.seen.unheld_replacements += 1;
                return Ok(());
            }
            None => after.undecided_at,
        };
        self.seen.replacements += 1;
        self.quota_is_real(after, &format!("its pod {}", change.name()), &requests([*change].into_iter()), since)
    }
}
