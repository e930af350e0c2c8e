//! Where work is in a topology, where it goes, and which of its nodes it has lost.

use std::collections::{HashMap, HashSet};

use super::answers::{Domain, Explanation, Loss, Site, WorkState};
use super::view::View;
use crate::api::kueue::{CheckState, TopologyAssignment};
use crate::api::{Object, Workload};
use crate::engine::explain::{Tenure, counted};
use crate::engine::placement::{Domains, HOSTNAME};
use crate::engine::units::WorkloadId;
use crate::engine::workload::{Assignment, Grant};
use crate::state::Memo;

const MOST_NAMED: usize = 4;

/// Such as "a, b, c, d and 2 more".
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    let first = Vec::from_iter(names.iter().take(MOST_NAMED).map(AsRef::as_ref)).join(", ");
    if names.len() > MOST_NAMED { format!("{first} and {} more", names.len() - MOST_NAMED) } else { first }
}

pub fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}

/// An assignment names a host by itself. The levels above it are added for whoever can see the nodes.
fn site(view: &View, pod_set: &str, flavors: &[&str], Domains { mut levels, entries }: Domains) -> Site {
    let mut domains = Vec::from_iter(entries.into_iter().map(|it| Domain { values: it.values, pods: it.count }));
    let map = view.maps.iter().find(|map| flavors.contains(&map.flavor.as_str()) && map.levels.ends_with(&levels));
    if let Some(map) = map.filter(|map| map.levels.len() > levels.len()) {
        let above = map.levels.len() - levels.len();
        let paths: HashMap<_, _> = map.nodes.iter().map(|node| (&node.path[above..], &node.path)).collect();
        for Domain { values, .. } in &mut domains {
            let of_lost_node = || [vec![String::new(); above], values.clone()].concat();
            *values = paths.get(&values[..]).map_or_else(of_lost_node, |path| path.to_vec());
        }
        levels.clone_from(&map.levels);
    }
    let wide = levels.iter().position(|level| level == HOSTNAME).unwrap_or(levels.len());
    let known = domains.iter().map(|it| &it.values[..wide]).filter(|path| path.iter().any(|value| !value.is_empty()));
    let within = match &distinct(known.map(|path| path.join("/")))[..] {
        [] => String::new(),
        [one] => format!(" in {} {one}", levels[wide - 1]),
        all => format!(" in {} domains of {} ({})", all.len(), levels[wide - 1], some_of(all)),
    };
    let hosts = distinct(domains.iter().filter_map(|it| it.values.get(wide).cloned()));
    let on = if hosts.is_empty() { String::new() } else { format!(" on {}", some_of(&hosts)) };
    let pods = counted(domains.iter().map(|it| it.pods as usize).sum(), "pod");
    Site { pod_set: pod_set.into(), levels, domains, message: format!("{pods}{within}{on}") }
}

/// A claim is stored with its nodes alone.
fn of_nodes(view: &View, grant: &Grant) -> Option<Domains> {
    let map = view.maps.iter().find(|map| grant.has_any(std::slice::from_ref(&map.flavor)))?;
    let paths: HashMap<_, _> = map.nodes.iter().map(|node| (&node.name, &node.path)).collect();
    let mut domains = Domains { levels: map.levels.clone(), entries: Vec::new() };
    for (node, count) in &grant.nodes {
        domains.push(paths.get(node)?, *count, *count);
    }
    Some(domains)
}

fn decided(view: &View, workload: &Workload, assignment: &Assignment) -> Vec<Site> {
    let each = workload.spec.pod_sets.iter().zip(&assignment.0).filter_map(|(set, grant)| {
        let flavors = Vec::from_iter(grant.flavors.iter().map(|(_, flavor)| flavor.as_str()));
        let domains = grant.domains.clone().or_else(|| of_nodes(view, grant));
        Some(site(view, &set.name, &flavors, domains.filter(|it| !it.entries.is_empty())?))
    });
    each.collect()
}

/// `pick` gives the stored domains of each pod set, by its index.
fn stored(
    view: &View,
    workload: &Workload,
    pick: impl Fn(usize, &Option<TopologyAssignment>) -> Option<TopologyAssignment>,
) -> Vec<Site> {
    let each = workload.spec.pod_sets.iter().enumerate().filter_map(|(at, set)| {
        let admitted = workload.status.reservation()?.pod_set(&set.name)?;
        let flavors = Vec::from_iter(admitted.flavors.values().map(String::as_str));
        Some(site(view, &set.name, &flavors, pick(at, &admitted.topology_assignment)?.to_engine().ok()?))
    });
    each.collect()
}

/// Where it starts again, if it moves or is about to.
pub fn destination(view: &View, object: &Object<Workload>) -> Vec<Site> {
    if object.body.status.is_moving() {
        let all = Memo::of(object).moves_to.unwrap_or_default();
        return stored(view, &object.body, |at, _| all.get(at)?.clone());
    }
    let planned = view.state.records.of_workload(&object.meta).and_then(|record| view.state.engine.eviction(record.id));
    planned.and_then(|it| it.moves_to.as_ref()).map(|to| decided(view, &object.body, to)).unwrap_or_default()
}

/// The nodes in topologies that some work is on.
pub fn nodes_of(view: &View) -> HashMap<WorkloadId, Vec<String>> {
    let mut all: HashMap<WorkloadId, Vec<String>> = HashMap::new();
    for node in view.maps.iter().flat_map(|map| &map.nodes) {
        let holders = node.holders.iter().filter(|holder| holder.tenure != Tenure::Claims);
        holders.for_each(|holder| all.entry(holder.id).or_default().push(node.name.to_string()));
    }
    all.into_iter().map(|(id, nodes)| (id, distinct(nodes.into_iter()))).collect()
}

pub fn add_sites(view: &View, object: &Object<Workload>, answer: &mut Explanation) {
    let (workload, engine) = (&object.body, &view.state.engine);
    let record = view.state.records.of_workload(&object.meta);
    let new = record.and_then(|it| {
        (it.admit.as_ref().map(|admit| &admit.assignment)).or(it.reassigned.as_deref()).or(engine.claim_of(it.id))
    });
    answer.sites = new.map_or_else(|| stored(view, workload, |_, own| own.clone()), |new| decided(view, workload, new));
    answer.moves_to = destination(view, object);
    if record.is_some_and(|record| record.reassigned.is_some()) {
        answer.notes.push("Some of these nodes have just been found, and Muster has yet to write that".into());
    }
    let sets = workload.status.reservation().into_iter().flat_map(|admission| &admission.pod_set_assignments);
    let is_checked = workload.status.admission_checks.iter().all(|check| check.state == CheckState::Ready);
    if !is_checked && sets.clone().any(|set| set.awaits_domains()) {
        answer.notes.push("Its nodes are chosen once its admission checks have passed".into());
    }

    let lacking = record.and_then(|record| engine.lacking(record.id));
    let why = lacking.and_then(|it| it.reason.as_ref()).map(ToString::to_string);
    let domains = match record {
        Some(_) => distinct(lacking.iter().flat_map(|it| &it.failed).map(|values| values.join("/"))),
        None => workload.status.unhealthy_nodes.iter().map(|node| node.name.clone()).collect(),
    };
    match answer.work.state {
        WorkState::Checking if domains.is_empty() => why.into_iter().for_each(|why| answer.work.message = why),
        WorkState::Checking | WorkState::Running if lacking.is_some() || !domains.is_empty() => {
            let what = match domains.is_empty() {
                true => "Other pods have filled nodes that it was given, and it has found no others".into(),
                false => format!("It has lost {}, and has found nothing in its place", some_of(&domains)),
            };
            let message = Vec::from_iter([what].into_iter().chain(why)).join(". ");
            answer.loss = Some(Loss { domains, message });
        }
        _ => {}
    }
}
