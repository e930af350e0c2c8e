//! The devices that one `Want` can be given, as a resource of nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pool::{Offered, Pool, SelectionId};
use crate::api::devices::{CLASS_PREFIX, Judge, Selector, Want};
use crate::engine::units::{Amount, ResourceName, Resources};

/// No claim can be given so many, and counting no further keeps a new node from changing any `Summary`.
pub const MOST_COUNTED: u32 = 128;

#[derive(Clone)]
pub struct Selection {
    pub want: Arc<Want>,
    pub resource: ResourceName,
    /// Those of its class, and then its own.
    selectors: Result<Arc<[Selector]>, String>,
    pub summary: Summary,
}

/// What holds for its devices throughout the cluster.
#[derive(Clone, Default, PartialEq)]
pub struct Summary {
    /// Why they are unknown.
    pub fault: Option<String>,
    pub count: u32,
    /// Whether several nodes can reach one of them, or several claims share it. Then nodes are not asked for any.
    pub is_shared: bool,
    /// What each is sure to take of a node: one of every selection that they all meet, and the least of each counter.
    pub takes: Resources,
    /// For each source of the settings, the most that one is charged.
    pub charges: Vec<Option<Amount>>,
}

/// Without a slash for selectors, so that it is not shown as one more sort of device.
pub fn resource_of(want: &Want) -> ResourceName {
    if want.is_whole_class() {
        return format!("{CLASS_PREFIX}{}", want.class).as_str().into();
    }
    let digest = sha1_smol::Sha1::from(format!("{want:?}")).digest().to_string();
    format!("{} with selectors {}", want.class, &digest[..16]).as_str().into()
}

impl Selection {
    pub fn new(want: Arc<Want>, of_class: &[String]) -> Self {
        let selectors = of_class.iter().chain(&want.selectors).map(|text| Selector::compile(text)).collect();
        Self { resource: resource_of(&want), want, selectors, summary: Summary::default() }
    }

    /// No selection with a higher id may have been tried on the pool.
    pub fn try_on(&self, id: SelectionId, pool: &mut Pool, judge: &mut Judge) {
        let Ok(selectors) = &self.selectors else { return };
        for Offered { device, meets, .. } in &mut pool.devices {
            let refusal = selectors.iter().map(|it| judge.selects(it, device)).find(|verdict| *verdict != Ok(true));
            match refusal {
                Some(Err(fault)) => return drop(pool.faults.insert(id, fault)),
                None if !device.taints.iter().any(|it| it.repels(self.want.tolerations.iter())) => meets.push(id),
                _ => {}
            }
        }
    }
}

/// A `Summary` in the making.
#[derive(Default)]
pub struct Survey<'a> {
    summary: Summary,
    within: Vec<SelectionId>,
    counters: Resources,
    last: Option<&'a Offered>,
}

impl<'a> Survey<'a> {
    pub fn add(&mut self, pool: &Pool, offered: &'a Offered, sources: &[usize]) {
        let Self { summary, within, counters, .. } = self;
        summary.count = MOST_COUNTED.min(summary.count + 1);
        summary.is_shared |= offered.device.node.is_none() || offered.device.is_shareable;
        summary.charges.resize(offered.charges.len(), None);
        for source in sources {
            match &offered.charges[*source] {
                Ok(charge) => summary.charges[*source] = summary.charges[*source].max(*charge),
                Err(fault) => summary.fault = Some(format!("the deviceSelector of its mapping fails {fault}")),
            }
        }
        let consumed =
            || Resources::from_iter(offered.consumes.iter().map(|(at, it)| (pool.counters[*at].0.clone(), *it)));
        match self.last.replace(offered) {
            None => (*within, *counters) = (offered.meets.clone(), consumed()),
            Some(last) if last.meets != offered.meets => within.retain(|id| offered.meets.contains(id)),
            Some(_) => {}
        }
        if !counters.is_empty() {
            let consumed = consumed();
            *counters = counters.map(|name, least| least.min(consumed.get(name)));
        }
    }

    pub fn fail(&mut self, fault: &str) {
        self.summary.fault.get_or_insert_with(|| fault.into());
    }

    pub fn is_shared(&self) -> bool {
        self.summary.is_shared
    }

    /// `resources` are those that stand for each selection on nodes.
    pub fn finish(
        self,
        id: SelectionId,
        own: &Selection,
        resources: &BTreeMap<SelectionId, Vec<ResourceName>>,
    ) -> Summary {
        let mut summary = self.summary;
        summary.fault = own.selectors.as_ref().err().cloned().or(summary.fault);
        if !summary.is_shared {
            summary.takes = self.counters.filter(|name| self.counters.get(name) > Amount::ZERO);
            for resource in self.within.iter().chain([&id]).filter_map(|id| resources.get(id)).flatten() {
                summary.takes.set(resource, Amount::units(1));
            }
        }
        summary
    }
}
