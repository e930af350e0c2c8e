//! What must hold when work in a topology is given hosts or other hosts, and when one of its pods is sent to one.

use std::{collections::BTreeSet, fmt, time::Duration};

use muster_e2e::{Change, View, kinds::*};
use serde_json::Value;

use super::{
    Breach, Observer, Step, Verdict, Work,
    books::{INDEX, annotation, grants, named},
    places::{Places, sent_to},
    require,
    settings::RESOURCES,
};
use crate::stage::HOST;

/// For how long after an assignment was replaced a write that was decided from it may still land.
const UNDER_WAY: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct Placed {
    placements: usize,
    released_pods: usize,
    reassignments: usize,
    pub(super) moves_begun: usize,
    moves: usize,
    node_failures: usize,
    pub(super) victims_of_claims: usize,
    pub(super) victims_of_reassignments: usize,
}

impl fmt::Display for Placed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { placements, released_pods, reassignments, moves_begun, moves, node_failures, .. } = self;
        write!(f, "{placements} placements, {released_pods} pods released, {reassignments} reassignments, ")?;
        write!(f, "{moves} moves of {moves_begun} begun, {node_failures} NodeFailures, ")?;
        write!(f, "{} victims of claims and {} of reassignments", self.victims_of_claims, self.victims_of_reassignments)
    }
}

impl Observer {
    pub(super) fn judge_placement(&mut self, step: &Step) -> Verdict {
        let (Step { change, before, after }, placed) = (step, &mut self.seen.placed);
        if change.kind == POD {
            return self.pod_is_in_its_place(step);
        }
        placed.node_failures += usize::from(step.evicts() && change.shows("Evicted=True/NodeFailures"));
        let starts = step.reserves() || step.moves_in();
        if !starts && after.places == before.places {
            return Ok(());
        }
        placed.placements += usize::from(step.reserves() && after.is_placed());
        placed.moves += usize::from(step.moves_in());
        placed.reassignments += usize::from(!starts);
        let none = Places::default();
        let old = if starts { &none } else { &before.places };
        if starts { self.all_pods_have_places(change, after) } else { self.others_keep_their_places(step) }?;
        self.meets_its_request(change, after, old)?;
        let gained = BTreeSet::from_iter(after.places.hosts().filter(|host| after.places.on(host) > old.on(host)));
        gained.into_iter().try_for_each(|host| self.host_has_room(after, host, starts))
    }

    /// Whether it has or had a place on a node that Muster could take to have failed.
    pub(super) fn has_lost_a_host(&self, work: &Work) -> bool {
        let all = work.former_places.iter().map(|(places, _)| places).chain([&work.places]);
        all.flat_map(Places::hosts).any(|host| self.settings.may_have_failed(host, work.undecided_at))
    }

    fn all_pods_have_places(&self, workload: &Change, work: &Work) -> Verdict {
        for (set, (_, count, flavors)) in workload.items("/spec/podSets").iter().zip(grants(workload)) {
            let (name, flavor) = (set.text("/name"), flavors.text("/cpu"));
            let most = named(workload.items("/status/admission/podSetAssignments"), &set["name"]).number("/count");
            let (places, due) =
                (work.places.of_set(name).len(), if self.settings.has_topology(flavor) { count..=most } else { 0..=0 });
            require(due.contains(&(places as i64)), 2, || {
                format!("its {count} pods of {name} have {places} places in {flavor}")
            })?;
        }
        Ok(())
    }

    fn domain<'a>(&'a self, level: &str, host: &'a str) -> &'a str {
        if level == HOST { host } else { self.settings.racks.get(host).map_or(host, String::as_str) }
    }

    /// A place that was left on a failed node is no pod's, and so binds no other.
    fn meets_its_request(&self, workload: &Change, work: &Work, old: &Places) -> Verdict {
        let is_void = |set: &Value, rank: usize, host: &String| {
            old.of_set(set.text("/name")).get(rank) == Some(host)
                && self.settings.may_have_failed(host, work.undecided_at)
        };
        let places = |set: &Value| {
            let ranks = work.places.of_set(set.text("/name")).iter().enumerate();
            Vec::from_iter(ranks.map(|(rank, host)| Some(host.as_str()).filter(|_| !is_void(set, rank, host))))
        };
        let share = |level: &str, hosts: &[Option<&str>], what: &str| {
            let domains = BTreeSet::from_iter(hosts.iter().flatten().map(|host| self.domain(level, host)));
            require(level.is_empty() || domains.len() <= 1, 2, || {
                format!("{what} must share one {level}, and has {domains:?}")
            })
        };
        let sets = workload.items("/spec/podSets");
        for set in sets {
            let request = &set["topologyRequest"];
            let with_it = Vec::from_iter(sets.iter().filter(|other| shares_a_domain(set, other)).flat_map(places));
            share(request.text("/required"), &with_it, "a pod set or its group")?;
            let mut slices = places(set);
            slices
                .chunks_mut(request.number("/podSetSliceSize").max(1) as usize)
                .try_for_each(|slice| share(request.text("/podSetSliceRequiredTopology"), slice, "a slice"))?;
        }
        Ok(())
    }

    /// Work that starts fits beside all that stays. Running work may count on victims, whose evictions follow.
    fn host_has_room(&self, work: &Work, host: &str, starts: bool) -> Verdict {
        let since = if starts { work.undecided_at } else { work.undecided_at.max(self.term) };
        let mut states = self.settings.nodes.knowable(since).filter_map(|nodes| nodes.get(host));
        let Some(node) = states.find(|node| work.reserved.keys().any(|(flavor, _)| *flavor == node.flavor)) else {
            return require(work.reserved.is_empty(), 2, || {
                format!("it is given {host}, which is no usable node of its flavor")
            });
        };
        let stays = |other: &&Work| {
            other.is_placed()
                && other.may_run()
                && (starts || other.name == work.name || self.may_evict(work, other).is_err())
        };
        for (resource, allocatable) in RESOURCES.into_iter().zip(node.allocatable) {
            let each = self.works.values().filter(stays).map(|other| {
                // Its new domains may be on their way.
                let may_leave = other.name != work.name && self.settings.may_have_failed(host, other.placed_at);
                (&other.name, other.takes(host, resource, may_leave))
            });
            let each = Vec::from_iter(each.filter(|(_, amount)| *amount > 0));
            let booked: i128 = each.iter().map(|(_, amount)| amount).sum();
            let other = each.iter().map(|(name, _)| *name).find(|name| **name != work.name).cloned();
            require(booked <= allocatable, 2, || {
                format!("it books {host} to {booked}m of {resource}, over {allocatable}m: {each:?}")
            })
            .map_err(|breach| Breach { other, ..breach })?;
        }
        Ok(())
    }

    fn others_keep_their_places(&self, Step { before, after, .. }: &Step) -> Verdict {
        for (set, old) in before.places.sets() {
            let new = after.places.of_set(set);
            require(new.len() == old.len(), 8, || {
                format!("its {} places of {set} have become {}", old.len(), new.len())
            })?;
            for host in
                old.iter().filter(|host| !self.settings.may_have_failed(host, before.undecided_at.max(self.term)))
            {
                let running = before.staying_pods(set).filter(|pod| pod.text("/spec/nodeName") == host).count();
                let kept = old.iter().zip(new).filter(|(old, new)| *old == host && *new == host).count();
                require(kept >= running.min(old.iter().filter(|it| *it == host).count()), 8, || {
                    format!("{running} of its pods run on {host}, which is healthy, and {kept} keep their places")
                })?;
            }
        }
        Ok(())
    }

    fn pod_is_in_its_place(&mut self, Step { change, before, after }: &Step) -> Verdict {
        let (host, node, name) = (sent_to(change), change.text("/spec/nodeName"), change.name());
        if !after.is_placed() || !after.live_pods().any(|pod| pod.uid() == change.uid()) {
            return Ok(());
        }
        if before.pod(change).is_none_or(Change::is_gated) {
            self.seen.placed.released_pods += 1;
            self.release_is_assigned(change, after)?;
        }
        require(node.is_empty() || node == host, 2, || {
            format!("its pod {name} was sent to {host:?}, and is bound to {node}")
        })
    }

    fn release_is_assigned(&self, pod: &Change, work: &Work) -> Verdict {
        let (set, host, name) = (work.places.set_of(pod), sent_to(pod), pod.name());
        let lately = work.former_places.iter().filter(|(_, until)| self.now <= *until + UNDER_WAY);
        let places = |all: &Places| all.of_set(set).iter().filter(|it| *it == host).count();
        let most = lately.map(|(former, _)| places(former)).fold(places(&work.places), usize::max);
        let sent =
            work.staying_pods(set).filter(|other| other.uid() != pod.uid() && sent_to(other) == host).count() + 1;
        require(sent <= most, 2, || {
            format!("with {name}, {sent} of its pods are sent to {host:?}, where it has {most} places")
        })?;

        // Ranks hold until some index is done, or some place has changed.
        let rank =
            [annotation(pod, INDEX), pod.label("muster.dev/index")].into_iter().find_map(|it| it.parse::<usize>().ok());
        let is_ranked = work.succeeded.is_empty() && work.former_places.is_empty() && work.stragglers == 0;
        let own = rank
            .filter(|_| is_ranked && (work.is_job() || work.has_templates()))
            .and_then(|rank| work.places.of_set(set).get(rank));
        require(own.is_none_or(|own| own == host), 2, || {
            format!("{name} is sent to {host}, and its rank has {own:?}")
        })?;

        let sets = work.workload.iter().flat_map(|workload| workload.items("/spec/podSets"));
        let level =
            sets.filter(|it| it["name"] == set).map(|it| it.text("/topologyRequest/required")).collect::<String>();
        let mut nodes = work.staying_pods(set).map(|other| other.text("/spec/nodeName"));
        let apart = nodes.find(|node| {
            !level.is_empty()
                && self.settings.nodes.now().contains_key(*node)
                && self.domain(&level, node) != self.domain(&level, host)
        });
        require(apart.is_none() || places(&work.places) == 0, 2, || {
            format!("{name} is sent to {host}, outside the {level} of its pod on {}", apart.unwrap_or_default())
        })
    }
}

fn shares_a_domain(set: &Value, other: &Value) -> bool {
    let [own, theirs] = [set, other].map(|it| it.text("/topologyRequest/podSetGroupName"));
    set["name"] == other["name"] || (!own.is_empty() && own == theirs)
}

impl Work {
    fn staying_pods(&self, set: &str) -> impl Iterator<Item = &Change> {
        self.live_pods().filter(move |pod| !pod.is_terminating() && self.places.set_of(pod) == set)
    }

    /// The least that it holds on a host: all its places while it needs them all, and else those that pods fill.
    fn takes(&self, host: &str, resource: &str, may_leave: bool) -> i128 {
        let Some(workload) = &self.workload else { return 0 };
        let left = if self.size > 0 { self.size - self.succeeded.len() as i64 } else { i64::MAX };
        let sets = workload.items("/spec/podSets").iter().zip(grants(workload));
        let each = sets.map(|(set, (template, count, _))| {
            let (name, hosts) = (set.text("/name"), self.places.of_set(set.text("/name")));
            let places = hosts.iter().filter(|it| *it == host).count();
            let needs_all = count >= hosts.len() as i64 && left >= self.places.hosts().count() as i64 && !may_leave;
            let filled = self.staying_pods(name).filter(|pod| pod.text("/spec/nodeName") == host).count();
            template.requested(resource) * if needs_all { places } else { filled.min(places) } as i128
        });
        each.sum()
    }
}
