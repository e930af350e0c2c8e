//! The questions that the engine has about a gang and the nodes.

use super::node::PodsOnNode;
use super::nodes::Nodes;
use super::rooms::Rooms;
use super::search::{FEW_STEPS, Search};
use super::topology::{Misfit, Shortage};
use super::unplaced::Unplaced;
use crate::engine::units::{Amount, Book};

/// The set that found no room, by its place among the others, and the most of its pods that might.
pub type NoRoom = (usize, u32, Misfit);

/// Placements that are free in all of `books`, beside some that are not booked. Those in `before` are kept if possible.
pub fn pack(
    nodes: &Nodes,
    books: &[Book],
    sets: &[Unplaced],
    beside: &[PodsOnNode],
    before: &[PodsOnNode],
    steps: usize,
) -> Result<Vec<PodsOnNode>, NoRoom> {
    if beside.is_empty()
        && suits(nodes, sets, before)
        && keeps_together(nodes, sets, before)
        && nodes.have_room(books, before)
    {
        return Ok(before.to_vec());
    }
    let mut search = Search::new(Rooms::new(nodes, books, sets, beside, false), sets);
    let mut is_hinted = false;
    for pods in before {
        if let Some(set) = sets.iter().position(|set| set.pod_set == pods.pod_set && set.site.is_none()) {
            let room = search.rooms.sets[set].room_on(pods.node).min(search.goals[set].left);
            search.take(set, pods.node, room.min(pods.count.into()));
            is_hinted = true;
        }
    }
    if is_hinted && search.solve(steps).is_ok() {
        return Ok(search.on_nodes());
    }
    search.take_back(0);
    search.solve(steps).map(|()| search.on_nodes()).map_err(|set| no_room(nodes, &search, sets, set))
}

fn no_room(nodes: &Nodes, search: &Search, sets: &[Unplaced], set: usize) -> NoRoom {
    let (own, narrow) = (&search.rooms.sets[set], |pods: u64| pods.try_into().unwrap_or(u32::MAX));
    let (room, best) = search.best(set).unwrap_or_default();
    let topology = sets[set].site.map(|site| {
        let (layout, best) = (own.layout(), &own.layout().domains[best]);
        let value = |level: &String| Some(nodes.get(best.node).spec.as_ref()?.labels.get(level)?.as_str());
        let leaves = &layout.domains[layout.at_depth(layout.leaf_depth())];
        let flavored = || {
            (0..nodes.count()).filter_map(|at| nodes.get(at).spec.as_ref()).filter(|it| it.labels.include(site.labels))
        };
        let lacks =
            |level: &&String| flavored().next().is_some() && flavored().all(|it| it.labels.get(level).is_none());
        Box::new(Shortage {
            level: site.level.filter(|_| site.is_required).map(Into::into),
            slices: site.slices.to_vec(),
            best: Vec::from_iter(layout.levels[..best.depth].iter().filter_map(value)).join("/"),
            is_tied: site.anchor.is_some(),
            when_empty: narrow(own.room_when_empty(search.widest(set))),
            twins: layout.twins.clone(),
            unlabelled: site.levels.iter().filter(|_| leaves.is_empty()).find(lacks).cloned(),
            is_barred: !leaves.is_empty() && !leaves.iter().any(|leaf| sets[set].may_use(nodes.get(leaf.node))),
        })
    });
    (set, narrow(room), Misfit { gave_up: search.gave_up, due: None, topology })
}

/// Whether these are all the pods, on nodes that take them.
fn suits(nodes: &Nodes, sets: &[Unplaced], on_nodes: &[PodsOnNode]) -> bool {
    let all: u64 = on_nodes.iter().map(|pods| u64::from(pods.count)).sum();
    all == sets.iter().map(|set| u64::from(set.count)).sum::<u64>()
        && sets.iter().all(|set| {
            let own = || on_nodes.iter().filter(|pods| pods.pod_set == set.pod_set);
            own().map(|pods| u64::from(pods.count)).sum::<u64>() == u64::from(set.count)
                && own().all(|pods| set.may_use(nodes.get(pods.node)))
        })
}

/// Whether they are still in the domains that they must share. Nodes can be relabelled.
fn keeps_together(nodes: &Nodes, sets: &[Unplaced], on_nodes: &[PodsOnNode]) -> bool {
    sets.iter().filter_map(|set| Some((set, set.site?))).all(|(set, site)| {
        let layout = nodes.layout_of(set);
        let is_with = |other: &&Unplaced| other.site.is_some_and(|it| it.is_with(&site));
        let first = sets.iter().find(is_with).unwrap_or(set);
        let domain =
            |pods: &PodsOnNode, level| layout.leaf(pods.node).map(|it| layout.ancestor(it, layout.depth_of(level)));
        let required = site.level.filter(|_| site.is_required);
        let shared = on_nodes.iter().find(|pods| pods.pod_set == first.pod_set).and_then(|pods| domain(pods, required));
        let (own, mut rank) = (Vec::from_iter(on_nodes.iter().filter(|pods| pods.pod_set == set.pod_set)), 0);
        own.iter().all(|pods| shared.is_some() && domain(pods, required) == shared)
            && own.windows(2).all(|pair| {
                rank += pair[0].count;
                let mut cut = site.slices.iter().filter(|slice| rank % slice.size != 0);
                cut.all(|slice| domain(pair[0], Some(&slice.level)) == domain(pair[1], Some(&slice.level)))
            })
    })
}

/// Whether placements that are booked place all pods, on nodes that still take them. The book of now would not
/// tell, since a claim overdraws it for as long as its victims are there.
pub fn still_fits(nodes: &Nodes, sets: &[Unplaced], on_nodes: &[PodsOnNode]) -> bool {
    suits(nodes, sets, on_nodes)
        && on_nodes.iter().all(|pods| {
            let mut asked = pods.occupant.requests.iter().filter(|(_, need)| *need > Amount::ZERO);
            let (node, own) = (nodes.get(pods.node), i64::from(pods.occupant.clashes_with(&pods.occupant)));
            asked.all(|(name, _)| node.free(Book::Settled, name) >= Amount::ZERO)
                && node.clashes(&[Book::Settled], &pods.occupant) <= own
        })
}

/// Placements for as many as there is room for. Pods that were released take what they can get.
pub fn pack_some(
    nodes: &Nodes,
    books: &[Book],
    sets: &[Unplaced],
    beside: &[PodsOnNode],
    before: &[PodsOnNode],
) -> Vec<PodsOnNode> {
    pack(nodes, books, sets, beside, before, FEW_STEPS).unwrap_or_else(|_| {
        let mut search = Search::new(Rooms::new(nodes, books, sets, beside, false), sets);
        search.take_what_fits();
        search.on_nodes()
    })
}
