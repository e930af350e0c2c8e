//! Work that a topology has no room for: how much is short, and the remedies that hold there.

use serde_json::{Value, json};

use super::answers::{Explanation, NodeShortage};
use super::remedies::annotate_template;
use super::shell::Named;
use super::sites::some_of;
use super::view::View;
use crate::api::Body;
use crate::api::builtin::Node;
use crate::api::keys::topology::{PREFERRED, REQUESTS, REQUIRED, SLICE_SIZE, UNCONSTRAINED};
use crate::engine::explain::{Remedy, Shortfall, counted};
use crate::engine::placement::{Mismatch, Shortage, Taint};
use crate::engine::policy::Inactive;
use crate::engine::reason::{Obstacle, Reason};
use crate::engine::workload::{Grant, PodSet, Shape};

/// Of `reason`, which is why it waits or why its pods lack nodes. `shape` is what it waits as.
pub fn add_misfit(
    view: &View,
    reason: &Reason,
    shape: Option<&Shape>,
    shortfalls: &[Shortfall],
    answer: &mut Explanation,
) {
    if let Reason::QueueInactive { why: Inactive::TopologyNotFound(_, topology), .. } = reason {
        answer.offer(format!("Have Topology {topology} created"), None);
    }
    for row in shortfalls {
        let Err(Obstacle::Topology(mismatch)) = &row.lack else { continue };
        let change = match mismatch {
            Mismatch::NoTopology => "Ask for no topology".into(),
            Mismatch::NoRequest => "Ask for a topology, be it only as unconstrained".into(),
            Mismatch::UnknownLevel { levels, .. } => format!("Ask for one of the levels {}", levels.join(", ")),
            Mismatch::WideSlices { within, .. } => format!("Ask for slices of {within} or a narrower level"),
            Mismatch::SecondTopology | Mismatch::Group => continue,
        };
        let annotations = match mismatch {
            Mismatch::NoTopology => Some(REQUESTS.iter().chain([&SLICE_SIZE]).map(|key| (*key, Value::Null)).collect()),
            Mismatch::NoRequest => Some(json!({UNCONSTRAINED: "true"})),
            _ => None,
        };
        let command = annotations.and_then(|annotations| annotate_template(view, answer, annotations));
        answer.offer(format!("{change}, to be considered for flavor {}", row.flavor), command);
    }
    let Reason::Nodes { pod_set, count, at_most, misfit, .. } = reason else { return };
    let Some(shortage) = &misfit.topology else {
        let lack = flavor_without_nodes(view, reason);
        return answer.work.message.extend(lack.map(|lack| format!(". {lack}")));
    };
    answer.node_shortage = Some(NodeShortage {
        pod_set: pod_set.clone(),
        level: shortage.level.clone(),
        best: Some(shortage.best.clone()).filter(|best| !best.is_empty()),
        needs: *count,
        room: *at_most,
        short: count.saturating_sub(*at_most),
        room_when_empty: shortage.when_empty,
        search_gave_up: misfit.gave_up,
    });
    if let Some(loss) = answer.loss.as_ref().filter(|loss| !loss.domains.is_empty()) {
        answer.offer(format!("Bring {} back", some_of(&loss.domains)), uncordon(view, &loss.domains));
    }
    if let Some([one, other, _]) = &shortage.twins {
        answer.offer(format!("Give the nodes {one} and {other} different hostnames, to have them considered"), None);
    }
    if let Some(words) = shape.and_then(|shape| prefer(view, reason, shortage, shape)) {
        answer.offer(words, annotate_template(view, answer, json!({REQUIRED: null, PREFERRED: shortage.level})));
    }
    more_nodes(reason, shortage).into_iter().for_each(|words| answer.offer(words, None));
}

pub fn flavor_without_nodes(view: &View, reason: &Reason) -> Option<String> {
    let (Reason::Nodes { flavors, .. }, cache) = (reason, &view.state.cache) else { return None };
    flavors.iter().find_map(|name| {
        let wanted = &cache.flavors.named(name.as_str())?.body.spec.node_labels;
        let labels = Vec::from_iter(wanted.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
        let is_bare = !labels.is_empty() && !cache.nodes.all().any(|node| node.body.0.labels.include(wanted));
        is_bare.then(|| format!("No node has {labels}, the labels of flavor {name}"))
    })
}

/// If a cordon is all that ails these nodes.
fn uncordon(view: &View, nodes: &[String]) -> Option<String> {
    let each = nodes.iter().map(|name| {
        let taints = &view.state.cache.nodes.named(name)?.body.0.taints;
        let is_ours = |taint: &&Taint| taint.key.starts_with("node.kubernetes.io/");
        let mut causes = taints.iter().filter(is_ours).map(|taint| taint.key.ends_with("/unschedulable")).peekable();
        (causes.peek().is_some() && causes.all(|is_cordon| is_cordon)).then_some(())?;
        view.reader.shell.kubectl("uncordon", &Named::global(Node::KIND, name), &[])
    });
    Some(each.collect::<Option<Vec<_>>>()?.join(" && "))
}

/// Leaves out or mends what the engine offers with no regard to domains.
pub fn heed_topology(remedy: Remedy, reason: Option<&Reason>, shape: Option<&Shape>) -> Option<Remedy> {
    match (remedy, reason) {
        (Remedy::Nodes { .. }, Some(Reason::Nodes { misfit, .. })) if misfit.topology.is_some() => None,
        (Remedy::FewerPods { most }, _) => {
            let slice = shape.and_then(|shape| shape.pod_sets.first()?.topology.as_ref()?.request.slices.first());
            let most = most - slice.map_or(0, |slice| most % slice.size);
            (most > 0).then_some(Remedy::FewerPods { most })
        }
        (remedy, _) => Some(remedy),
    }
}

/// Nodes help only in the domain that is short.
fn more_nodes(reason: &Reason, Shortage { level, slices, best, .. }: &Shortage) -> Option<String> {
    let Reason::Nodes { count, at_most, each, flavors, .. } = reason else { return None };
    let flavors = String::from_iter(flavors.iter().map(|flavor| format!(" of flavor {flavor}")));
    let place = match level {
        Some(level) if !best.is_empty() && at_most < count => format!(" to {level} {best}"),
        Some(level) if at_most < count => format!(" with the labels of its topology, all in one {level},"),
        _ => String::new(),
    };
    let pods = counted(count.saturating_sub(*at_most).max(1) as usize, "more pod");
    let each = if each.is_empty() { String::new() } else { format!(" of {each}") };
    let slices = String::from_iter(slices.iter().map(|slice| format!(", {slice}")));
    Some(format!("Add nodes{flavors}{place} for at least {pods}{each}{slices}"))
}

/// Offered only where a sum over the nodes proves it: for pods that are all alike, and mind nobody.
fn prefer(view: &View, reason: &Reason, shortage: &Shortage, shape: &Shape) -> Option<String> {
    let (Reason::Nodes { flavors, count, .. }, [set]) = (reason, &shape.pod_sets[..]) else { return None };
    let (level, PodSet { topology: Some(placeable), .. }) = (shortage.level.as_ref()?, set) else { return None };
    let grant =
        Grant { flavors: flavors.iter().map(|flavor| ("".into(), flavor.clone())).collect(), ..Grant::default() };
    let nodes = view.maps.iter().find(|map| flavors.contains(&map.flavor))?.nodes.iter();
    let rooms = nodes.filter(|node| view.state.engine.takes(&node.name, set, &grant)).filter_map(|node| {
        let needs = placeable.occupant.requests.iter().filter(|(_, need)| need.millis() > 0);
        needs.map(|(name, need)| node.free.get(name).millis() / need.millis()).min()
    });
    let is_plain = shortage.slices.is_empty() && !placeable.occupant.minds_neighbours();
    (is_plain && rooms.sum::<i128>() >= i128::from(*count))
        .then(|| format!("Ask for {level} as preferred and not as required, to run in several"))
}
