//! The pods of running work that have domains and are not on nodes: where they are expected, and new domains for those
//! whose own have failed or been filled.

use std::collections::BTreeMap;

use super::gang::{Gang, NO_LABELS};
use super::placement::{Domains, Layout, Nodes, PodsOnNode, Site, Unplaced};
use super::reason::Reason;
use super::units::{Book, IdMap, Resources, Time};
use super::workload::Assignment;

/// Each is a pod set to the search. Any further ones have their turn once these have domains.
const MOST_PARTS: usize = 128;

/// More than a cluster can run. Each takes memory, and a tenant chooses how many there are.
const MOST_PODS: u64 = 1 << 18;

/// Running work that has pods without a domain that takes them.
#[derive(Debug)]
pub struct Lacking {
    pub since: Time,
    /// The domains that have no node for them any more, by their values in the assignment.
    pub failed: Vec<Vec<String>>,
    /// Why they found no others, if that was tried.
    pub reason: Option<Reason>,
    pub(super) tried_at: Option<Time>,
    pub(super) retry_at: Time,
}

/// Pods that their domain cannot take.
pub struct Gap {
    pub pod_set: usize,
    /// `None` for those that were never given one.
    pub entry: Option<usize>,
    pub count: u32,
    /// Otherwise it has nodes for them, which others have filled.
    pub has_failed: bool,
}

#[derive(Default)]
pub struct Vacancies {
    pub with_room: Vec<PodsOnNode>,
    /// They are booked all the same, so that they get the room that comes free.
    pub crowded: Vec<PodsOnNode>,
    pub gaps: Vec<Gap>,
}

impl Vacancies {
    /// For work that is off the books. Where a domain has several nodes, pods stay on those that they had `before`, and
    /// else take room that is free before any that drains.
    pub fn of(gang: &Gang, assignment: &Assignment, nodes: &Nodes, before: &[PodsOnNode]) -> Self {
        let (mut found, mut taken) = (Self::default(), IdMap::<usize, Resources>::default());
        for set in gang.sets.iter().filter(|set| set.site.is_some()) {
            let (Some(domains), pod_set) = (&assignment.0[set.pod_set].domains, set.pod_set) else { continue };
            // A place that it has is its own until it is stopped for the node's maintenance.
            let set = &Unplaced { avoids: None, ..set.clone() };
            let (layout, mut unassigned) = (nodes.layout_as_assigned(set, domains), set.count);
            let pods = |node, count| PodsOnNode { node, pod_set, count, occupant: set.occupant.clone() };
            // By node, how many it had there, and has.
            let (mut own, most) = (
                IdMap::<usize, (u32, u32)>::default(),
                if set.occupant.clashes_with(set.occupant) { 1 } else { u32::MAX },
            );
            before
                .iter()
                .filter(|it| it.pod_set == pod_set)
                .for_each(|it| own.entry(it.node).or_default().0 += it.count);
            for (at, entry) in domains.entries.iter().enumerate().filter(|(_, entry)| entry.vacant > 0) {
                let (mut left, mut first) = (entry.vacant, None);
                unassigned = unassigned.saturating_sub(left);
                let all = layout.find(domains, &entry.values).into_iter().flat_map(|domain| layout.nodes_in(domain));
                let all = Vec::from_iter(all.filter(|node| set.may_use(nodes.get(*node))));
                let rounds = [(&[Book::Settled][..], true), (&Book::BOTH, false), (&[Book::Settled], false)];
                for (node, (books, is_kept)) in
                    rounds.into_iter().flat_map(|round| all.iter().map(move |node| (*node, round)))
                {
                    let (beside, (had, has)) = (taken.entry(node).or_default(), own.entry(node).or_default());
                    let most = if is_kept { had.saturating_sub(*has) } else { u32::MAX }.min(most.saturating_sub(*has));
                    let count = nodes.get(node).room(books, set.occupant, beside).min(left).min(most);
                    *has += count;
                    beside.add(&set.occupant.requests.times(count));
                    found.with_room.extend((count > 0).then(|| pods(node, count)));
                    (left, first) = (left - count, first.or(Some(node)));
                    if left == 0 {
                        break;
                    }
                }
                if left > 0 {
                    found.crowded.extend(first.map(|node| pods(node, left)));
                    found.gaps.push(Gap { pod_set, entry: Some(at), count: left, has_failed: first.is_none() });
                }
            }
            found.gaps.extend((unassigned > 0).then_some(Gap {
                pod_set,
                entry: None,
                count: unassigned,
                has_failed: true,
            }));
        }
        found
    }

    pub fn on_nodes(mut self) -> Vec<PodsOnNode> {
        self.with_room.append(&mut self.crowded);
        self.with_room
    }
}

/// One pod of a set, at the place of its rank.
#[derive(Clone, Copy)]
struct Pod {
    entry: Option<usize>,
    is_vacant: bool,
    is_lost: bool,
    /// The node that it is to have in place of that entry.
    node: Option<usize>,
}

/// The pods of some gaps, in parts that can each be placed like a pod set.
pub struct Losses {
    /// By pod set.
    pods: BTreeMap<usize, Vec<Pod>>,
    /// The pod set and the ranks of each part.
    parts: Vec<(usize, Vec<usize>)>,
}

impl Losses {
    /// Makes the parts the sets of the gang. Each is tied to the narrowest domain that it must share with pods that stay.
    /// With too many pods the gang is left as it is.
    pub fn split(gang: &mut Gang, assignment: &Assignment, gaps: &[Gap], nodes: &Nodes) -> Option<Self> {
        let assigned = assignment.0.iter().flat_map(|grant| &grant.domains).map(Domains::count);
        (assigned.chain(gaps.iter().map(|gap| gap.count)).map(u64::from).sum::<u64>() <= MOST_PODS).then_some(())?;
        let (mut losses, sets) = (Self { pods: BTreeMap::new(), parts: Vec::new() }, std::mem::take(&mut gang.sets));
        let is_flavored = sets.iter().all(|set| !set.flavors.is_empty());
        for (set, site) in sets.iter().filter_map(|set| Some((set, set.site?))) {
            let Some(domains) = &assignment.0[set.pod_set].domains else { continue };
            // Pods that stay tie the others even if their nodes have left the flavor, whose labels each node is checked for anyway.
            let site = if is_flavored { Site { labels: &NO_LABELS, ..site } } else { site };
            let pods = by_rank(domains, set.pod_set, gaps);
            let layout = nodes.layout(site.labels, site.levels);
            let staying = staying(&layout, domains, &pods);
            let anchors =
                |size: u32| Vec::from_iter(staying.chunks(size as usize).map(|all| all.iter().find_map(|it| *it)));
            let layers = Vec::from_iter(site.slices.iter().map(|slice| anchors(slice.size)));
            let of_group = || {
                gang.partners(set.pod_set).find_map(|other| {
                    let domains = assignment.0[other].domains.as_ref()?;
                    self::staying(&layout, domains, &by_rank(domains, other, gaps)).into_iter().find_map(|it| it)
                })
            };
            let whole = Site { anchor: staying.iter().find_map(|it| *it).or_else(of_group), ..site };
            let mut parts: BTreeMap<Option<(usize, usize)>, Vec<usize>> = BTreeMap::new();
            // A slice that nothing ties is placed whole, even if it needs only some of its pods, so that those after it line up.
            let hit = Vec::from_iter(site.slices.iter().map(|slice| {
                Vec::from_iter(pods.chunks(slice.size as usize).map(|all| all.iter().any(|pod| pod.is_lost)))
            }));
            let goes_along = |rank: usize| {
                let mut each = site.slices.iter().enumerate().map(|(layer, slice)| (layer, rank / slice.size as usize));
                each.any(|(layer, slice)| hit[layer][slice] && layers[layer][slice].is_none())
            };
            for rank in (0..pods.len()).filter(|rank| pods[*rank].is_lost || goes_along(*rank)) {
                let tie = site.slices.iter().enumerate().rev().find_map(|(layer, slice)| {
                    let anchor = layers[layer][rank / slice.size as usize]?;
                    Some((layer, layout.ancestor(anchor, layout.depth_of(Some(&slice.level)))))
                });
                parts.entry(tie).or_default().push(rank);
            }
            for (tie, ranks) in parts.into_iter().take(MOST_PARTS - losses.parts.len()) {
                let site = tie.map_or(whole, |(layer, domain)| Site {
                    level: Some(&site.slices[layer].level),
                    is_required: true,
                    slices: &site.slices[layer + 1..],
                    anchor: Some(domain),
                    group: None,
                    ..site
                });
                let (pod_set, count) = (losses.parts.len(), ranks.len().try_into().unwrap_or(u32::MAX));
                gang.sets.push(Unplaced { pod_set, count, site: Some(site), ..set.clone() });
                losses.parts.push((set.pod_set, ranks));
            }
            losses.pods.insert(set.pod_set, pods);
        }
        gang.origins = losses.parts.iter().map(|(pod_set, _)| *pod_set).collect();
        Some(losses)
    }

    /// The assignment with these nodes in the places of lost pods, so that all others keep their ranks.
    pub fn mend(mut self, gang: &Gang, assignment: &Assignment, found: &[PodsOnNode], nodes: &Nodes) -> Assignment {
        let mut mended = assignment.clone();
        for (part, (pod_set, ranks)) in self.parts.iter().enumerate() {
            let own = found.iter().filter(|pods| pods.pod_set == part);
            let each = own.flat_map(|pods| std::iter::repeat_n(pods.node, pods.count as usize));
            let pods = self.pods.entry(*pod_set).or_default();
            ranks.iter().zip(each).for_each(|(rank, node)| pods[*rank].node = Some(node));
            let domains = mended.0[*pod_set].domains.as_mut().filter(|domains| domains.levels.is_empty());
            if let Some((domains, set)) = domains.zip(gang.sets.iter().find(|set| set.pod_set == part)) {
                domains.levels = nodes.layout_of(set).naming_levels().to_vec();
            }
        }
        for (pod_set, pods) in self.pods {
            let Some(domains) = &mut mended.0[pod_set].domains else { continue };
            let old = std::mem::take(&mut domains.entries);
            for pod in pods {
                match (pod.node.filter(|_| pod.is_lost), pod.entry) {
                    (Some(node), _) => domains.push(&nodes.values(node, &domains.levels), 1, 1),
                    (None, Some(entry)) => domains.push(&old[entry].values, 1, pod.is_vacant.into()),
                    (None, None) => {}
                }
            }
        }
        mended
    }
}

/// Which pods of an entry are lost is not known, so they are taken to be its last.
fn by_rank(domains: &Domains, pod_set: usize, gaps: &[Gap]) -> Vec<Pod> {
    let own = gaps.iter().filter(|gap| gap.pod_set == pod_set);
    let lost = IdMap::from_iter(own.map(|gap| (gap.entry, gap.count)));
    let unassigned = lost.get(&None).map(|count| (None, *count, *count));
    let entries = domains.entries.iter().enumerate().map(|(at, entry)| (Some(at), entry.count, entry.vacant));
    let pods = entries.chain(unassigned).flat_map(|(entry, count, vacant)| {
        let lost = lost.get(&entry).copied().unwrap_or(0);
        (0..count).rev().map(move |from_end| Pod {
            entry,
            is_vacant: from_end < vacant,
            is_lost: from_end < lost,
            node: None,
        })
    });
    pods.collect()
}

/// By rank, the domain of each pod that stays.
fn staying(layout: &Layout, domains: &Domains, pods: &[Pod]) -> Vec<Option<usize>> {
    let found = Vec::from_iter(domains.entries.iter().map(|entry| layout.find(domains, &entry.values)));
    pods.iter().map(|pod| found[pod.entry.filter(|_| !pod.is_lost)?]).collect()
}
