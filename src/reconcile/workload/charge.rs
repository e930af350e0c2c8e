//! What a Workload with a reservation is charged, and when its drain is overdue.

use super::observed::Observed;
use super::shape::shape;
use super::{terms, topology};
use crate::api::kueue::Admission;
use crate::api::kueue::conditions::{DRAIN_OVERDUE, EVICTED, QUOTA_RESERVED};
use crate::api::quantity::checked;
use crate::engine::resource_quota::{Footprint, Meter, PodClass};
use crate::engine::units::{Amount, Resources, Tally, Time};
use crate::engine::workload::{Assignment, Charged, Funding, Grant, Rank, Run, Stage, Start, Usage};
use crate::state::admission::reserved_count;
use crate::state::claims::Shared;
use crate::state::pods::count;
use crate::state::records::Drain;
use crate::state::{Memo, PodRef, Record, State, costs, stranded};

pub fn charged(state: &State, observed: &Observed, record: &Record, rank: Rank) -> Charged {
    let (meta, workload) = (&observed.object.meta, &observed.object.body);
    let queue = workload.status.reservation().map(|admission| admission.cluster_queue.as_str().into());
    let reserved = workload.status.conditions.get(QUOTA_RESERVED);
    let reserved_at = reserved.map_or(meta.creation_timestamp, |at| at.last_transition_time).time();
    let mut charged = Charged {
        bound: observed.live.iter().filter_map(|pod| state.cache.devices.holders.bound(pod)).collect(),
        stage: record.drain.map_or(Stage::Running, |drain| stage(state, observed, drain)),
        run: terms::run(state, observed),
        ..Charged::new(rank, queue, (*meta.namespace).into(), reserved_at, charge(state, observed, Counted::Live))
    };
    observed.live.iter().for_each(|pod| charged.pods.add(&pod.body.footprint));
    if let Some(admit) = &record.admit {
        (charged.queue, charged.reserved_at) = (admit.queue.clone(), admit.at);
        let funding = admit.shape.funded_for.map(Funding::For);
        charged.run = Run { is_unconfirmed: true, funding, ..Run::beginning(&admit.shape, admit.at) };
        charged.usage = admit.assignment.usage(&admit.shape);
        // Work that is being adopted has its pods already.
        if observed.live.is_empty() {
            charged.promised = admit.shape.footprint(admit.assignment.counts());
            charged.unbound = Some((admit.shape.clone(), admit.assignment.clone()));
        }
    } else {
        add_pods_to_come(state, observed, record, &mut charged);
    }
    charged.run.longest_drain =
        Some((terms::grace(workload) + state.settings.drain_margin).min(state.settings.max_drain));
    charged
}

/// Domains are kept for as long as the quota is, whoever runs it.
fn add_pods_to_come(state: &State, observed: &Observed, record: &Record, charged: &mut Charged) {
    let workload = &observed.object.body;
    let is_placed = workload.status.reservation().is_some_and(Admission::is_placed);
    let makes_pods =
        observed.is_ours() && !observed.is_over() && !observed.is_ending() && !workload.status.is_evicted();
    let Some(Ok(shape)) = (makes_pods || is_placed).then(|| shape(state, observed)) else { return };
    let sets = || {
        let room =
            |index, set| if makes_pods { reserved_count(workload, set).min(observed.most(index, set)) } else { 0 };
        workload.spec.pod_sets.iter().enumerate().map(move |(index, set)| (index, set, room(index, set)))
    };
    charged.promised = match observed.owner.as_ref().is_some_and(|owner| owner.is_pooled) {
        true => unused(&shape.footprint(sets().map(|(_, _, room)| room)), &charged.pods),
        false => shape.footprint(sets().map(|(index, _, room)| room.saturating_sub(count(observed.pods_of(index))))),
    };
    let unbound = sets().map(|(index, set, room)| {
        let admitted = workload.status.reservation().and_then(|admission| admission.pod_set(&set.name));
        let flavors = admitted.into_iter().flat_map(|set| &set.flavors);
        Grant {
            count: room.saturating_sub(count(observed.pods_of(index).filter(|pod| pod.body.node.is_some()))),
            flavors: flavors.map(|(resource, flavor)| (resource.as_str().into(), flavor.as_str().into())).collect(),
            ..Grant::default()
        }
    });
    if shape.start != Start::Gang && !is_placed {
        return;
    }
    let mut to_come = Assignment(unbound.collect());
    if is_placed {
        topology::add_vacancies(state, observed, record, &shape, &mut to_come);
        let others = sets().filter(|_| !observed.is_ours()).flat_map(|(index, ..)| observed.placed_pods(state, index));
        charged.bound.extend(others.filter_map(|pod| state.cache.devices.holders.bound(pod)));
        charged.moves_to = topology::moves_to(observed, &to_come);
        charged.run.reassigns = topology::reassigns(observed);
        charged.run.awaits_successors = topology::awaits_successors(state, observed);
        charged.run.survives_eviction = observed.owner.as_ref().is_some_and(|owner| owner.survives_eviction);
        charged.run.moved_at = Memo::of(observed.object).moved_at.map(|at| at.time());
    }
    charged.unbound = Some((shape.into(), to_come));
}

/// What is left of a pooled reservation beside its pods, whichever class they are of.
fn unused(reserved: &Footprint, pods: &Footprint) -> Footprint {
    let mut taken = Tally::default();
    pods.iter().for_each(|((_, meter), amount)| taken.add_to(meter, amount));
    let rest = |(key, amount): (&(PodClass, Meter), Amount)| {
        let used = amount.min(taken.get(&key.1));
        taken.add_to(&key.1, -used);
        (key.clone(), amount - used)
    };
    reserved.iter().map(rest).collect()
}

/// What a gated replacement would add to the charge.
pub fn extra(state: &State, observed: &Observed, pod: &PodRef) -> Usage {
    let mut extra = charge(state, observed, Counted::With(pod));
    extra.subtract(&charge(state, observed, Counted::Live));
    extra
}

/// Takes off running work what it is charged only for terminating pods. That drains, so nobody is evicted for it.
pub fn split_excess(state: &State, observed: &Observed, record: &Record, charged: &mut Charged) -> Option<Charged> {
    let ends = observed.live.iter().filter_map(|pod| pod.meta.deletion_timestamp);
    let stays =
        || charged.stage == Stage::Running && record.admit.is_none() && state.engine.eviction(record.id).is_none();
    let end = ends.min().filter(|_| stays())?.time();
    let staying = charge(state, observed, Counted::Staying);
    let mut usage = std::mem::replace(&mut charged.usage, staying);
    usage.subtract(&charged.usage);
    let overdue_at = end + state.settings.drain_margin;
    let stage = if overdue_at > state.now { Stage::Draining { overdue_at } } else { Stage::Overdue };
    let rank = Rank::new(charged.rank.priority(), charged.rank.since, record.excess_id());
    // It counts as reserved at that end, so that it is not overdue for a later pod because it was for an earlier one.
    (!usage.is_empty()).then(|| Charged {
        stage,
        run: Run { payer: charged.run.payer.clone(), ..Run::default() },
        ..Charged::new(rank, charged.queue.clone(), charged.namespace.clone(), end, usage)
    })
}

/// Which pods a charge is for.
#[derive(Clone, Copy)]
enum Counted<'a> {
    Live,
    /// Those that are not terminating.
    Staying,
    /// All, and one that is gated.
    With(&'a PodRef),
}

/// What some pods request. Anyone in the namespace can make a pod that names an owner and that no node can take,
/// so those that are not `is_sure` count for twice the reservation at most.
fn requests<'a>(
    state: &State,
    pods: impl Iterator<Item = &'a PodRef>,
    is_sure: impl Fn(&PodRef) -> bool,
    reserved: &Resources,
) -> Resources {
    let [mut doubtful, mut sure] = [Resources::default(), Resources::default()];
    for pod in pods {
        if is_sure(pod) { &mut sure } else { &mut doubtful }.add(&costs::of_pod(&state.cache, pod));
    }
    sure.add(&doubtful.map(|resource, amount| amount.min(reserved.get(resource) * 2)));
    sure
}

/// For each pod set and resource, the larger of what is reserved and what its pods request.
fn charge(state: &State, observed: &Observed, counted: Counted) -> Usage {
    let workload = &observed.object.body;
    let queue =
        workload.status.reservation().and_then(|admission| state.cache.cluster_queues.named(&admission.cluster_queue));
    let (cache, namespace, mut usage) = (&state.cache, &observed.object.meta.namespace, Usage::default());
    // No pod is given room that those before it are about to take.
    let record = state.records.of_workload(&observed.object.meta);
    let is_sure = |pod: &PodRef| {
        pod.body.node.is_some()
            || matches!(counted, Counted::With(_))
            || record.is_some_and(|record| record.has_granted(&pod.meta.uid))
    };
    let [mut reserved, mut used] = [Shared::default(), Shared::default()];
    for admitted in workload.status.reservation().into_iter().flat_map(|admission| &admission.pod_set_assignments) {
        let mut amounts = checked(&admitted.resource_usage);
        if let Some((index, set)) = workload.spec.pod_sets.iter().enumerate().find(|(_, set)| set.name == admitted.name)
        {
            let all = admitted.count.unwrap_or(set.count);
            // Whoever runs a Workload may edit its spec, but only what it calls reclaimable is free.
            let kept = if observed.is_ours() || workload.status.reclaimable(&set.name) > 0 {
                reserved_count(workload, set)
            } else {
                all
            };
            let kept = if observed.has_ended() { 0 } else { kept };
            let pods = || {
                observed.pods_of(index).filter(|pod| !matches!(counted, Counted::Staying) || !pod.meta.is_deleting())
            };
            let mut live = requests(state, pods(), is_sure, &amounts);
            if let Counted::With(pod) = counted
                && observed.set_of(pod) == index
            {
                live.add(&costs::of_pod(&state.cache, pod));
            }
            // What its pods share does not shrink with their number.
            let shared = reserved.cost(cache, namespace, set.template.claims().iter().filter(|_| all > 0));
            amounts = amounts.map(|name, amount| {
                let own = (amount + -shared.get(name)).or_zero();
                if kept < all { own.share(kept, all) } else { own }
            });
            amounts.raise_to(&live);
            if cache.resource_claims.len() > 0 {
                let stated = set.template.claims().iter().filter(|_| kept > 0);
                amounts.add(&used.cost(cache, namespace, stated.chain(pods().flat_map(|pod| &pod.body.claims))));
            }
        }
        // Pods can come to request what their template did not. That goes to the flavor of its resource group.
        let by_group = |resource: &str| {
            let group = queue?
                .body
                .spec
                .resource_groups
                .iter()
                .find(|group| group.covered_resources.iter().any(|name| name == resource))?;
            group
                .covered_resources
                .iter()
                .find_map(|name| admitted.flavors.get(name))
                .or(group.flavors.first().map(|first| &first.name))
        };
        for (resource, amount) in amounts.iter() {
            if let Some(flavor) = admitted.flavors.get(resource.as_str()).or_else(|| by_group(resource.as_str())) {
                usage.add_to(&(flavor.as_str().into(), resource.clone()), amount);
            }
        }
    }
    usage
}

/// A drain is overdue a margin after its pods should be gone, or after the last of them went.
fn stage(state: &State, observed: &Observed, drain: Drain) -> Stage {
    if observed.object.body.status.conditions.if_true(DRAIN_OVERDUE).is_some_and(|it| it.reason != stranded::REASON) {
        return Stage::Overdue;
    }
    let (object, settings) = (observed.object, state.settings);
    let by_template = drain.since + terms::grace(&object.body);
    let ends = observed.live.iter().map(|pod| pod.meta.deletion_timestamp.map_or(by_template, |end| end.time()));
    let expected: Time = ends.max().unwrap_or(by_template).max(drain.progress);
    let began = object
        .body
        .status
        .conditions
        .if_true(EVICTED)
        .map(|evicted| evicted.last_transition_time)
        .or(object.meta.deletion_timestamp);
    // Time in which Muster was down does not count against pods that nobody had told to stop.
    let latest = (began.map_or(drain.since, |began| began.time()) + settings.max_drain)
        .max(drain.since + settings.drain_margin.min(settings.max_drain));
    Stage::Draining { overdue_at: (expected + settings.drain_margin).min(latest) }
}
