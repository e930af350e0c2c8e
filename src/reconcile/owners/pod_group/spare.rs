//! The quota that a group's `min-resources` asks for beyond its first members, which is kept for those that they go on to create.
//!
//! Without it two groups could each start a driver, and leave no room for the executors of either.

use std::borrow::Cow;

use serde_json::json;

use crate::api::kueue::MOST_POD_SETS;
use crate::api::pod_group::{PodGroupSpec, SPARE};
use crate::api::quantity::{self, checked};
use crate::api::{Object, Template, Workload, keys};
use crate::engine::placement::Flavor;
use crate::engine::units::{Amount, Resources};
use crate::reconcile::owners::shared::gates::template_of;
use crate::reconcile::owners::shared::{OwnedSet, Owner, Pods, demand};
use crate::state::admission::reserved_count;
use crate::state::{Cache, IndexKey, PodRef, State, claims, costs};

/// One pod that stands for the sum, and is never made. The members that it is for are unknown, so any flavor suits it.
pub fn wanted<'a>(
    state: &State,
    spec: &PodGroupSpec,
    owner: &Owner<'a>,
    workload: Option<&'a Object<Workload>>,
) -> Option<OwnedSet<'a>> {
    let stated = owner.meta.annotations.get(keys::MIN_RESOURCES).filter(|_| owner.queue.is_some())?;
    let mut rest = quantity::requests(&serde_json::from_str(stated).ok()?).ok()?;
    let takes_more = spec.subsets.iter().any(|subset| subset.template.is_none() && subset.most() > subset.minimum());
    let first = owner.sets.first().filter(|_| takes_more && owner.sets.len() < MOST_POD_SETS)?.pods.template;
    let ranges = state.cache.limit_ranges_in(&owner.meta.namespace);
    for set in &owner.sets {
        let ranges = if set.pods.exist { &[] } else { ranges.as_slice() };
        rest.subtract(&demand::defaulted(&state.cache, ranges, set.pods.template).ok()?.requests().times(set.least));
    }
    let rest = rest.filter(|name| rest.get(name) > Amount::ZERO && name.as_str() != "pods");
    if rest.is_empty() || spec.subsets.iter().any(|subset| subset.name == SPARE) {
        return None;
    }
    let whole = json!({"spec": {
        "containers": [{"name": SPARE, "image": SPARE, "resources": {"requests": quantity::list(&rest)}}],
        "priorityClassName": first.get()?.needs.priority_class,
        "tolerations": [{"operator": "Exists"}],
    }});
    // Until the Workload has this template, any other shows that it is to be written.
    let stored = workload.and_then(|workload| workload.body.spec.pod_sets.last()).map(|set| &set.template);
    let template = stored.filter(|stored| **stored == Template::of(&whole)).unwrap_or(first);
    let pods = Pods { name: Cow::Borrowed(SPARE), template, count: 1, min_count: 1, exist: true };
    Some(OwnedSet { pods, least: 1, most: 1, source: json!({"whole": whole}) })
}

/// What is left of it beside the members that run on it.
pub struct Spare<'a> {
    cache: &'a Cache,
    left: Resources,
    flavors: Vec<Flavor>,
}

impl<'a> Spare<'a> {
    pub fn of(state: &'a State, owner: &Owner, workload: &Object<Workload>) -> Option<Self> {
        let (set, owned) = workload.body.spec.pod_sets.last().zip(owner.sets.last())?;
        let is_held = set.name == SPARE && reserved_count(&workload.body, set).min(owned.most) > 0;
        let admitted = workload.body.status.reservation()?.pod_set(SPARE).filter(|_| is_held)?;
        let mut left = checked(&admitted.resource_usage);
        for pod in state.cache.pod_index.get(&IndexKey::Work(workload.meta.key())).filter(|pod| pod.body.is_live()) {
            let cost = costs::of_pod(&state.cache, pod);
            left = left.map(|name, amount| amount + -cost.get(name));
        }
        let flavors = admitted.flavors.values().filter_map(|name| state.cache.flavors.named(name));
        Some(Self {
            cache: &state.cache,
            left,
            flavors: flavors.map(|flavor| flavor.body.spec.to_engine(&flavor.meta)).collect(),
        })
    }

    /// Sets a pod's share aside, if all that it requests is left and it can run on these flavors.
    pub fn take(&mut self, pod: &PodRef) -> bool {
        let Some(template) = template_of(pod).filter(|template| template.needs.unsupported.is_none()) else {
            return false;
        };
        let claims = &pod.body.claims;
        if claims::own(claims).count() < claims.len()
            || claims::check(self.cache, &pod.meta.namespace, claims, true).is_err()
        {
            return false;
        }
        let placement = template.placement();
        // A queue counts the pods themselves only if it covers them.
        let needs =
            costs::of_pod(self.cache, pod).filter(|name| name.as_str() != "pods" || self.left.stated(name).is_some());
        let suits = |flavor: &Flavor| flavor.is_selectable_by(&placement) && flavor.repels(&placement).is_none();
        let fits = self.left.covers(&needs) && self.flavors.iter().all(suits);
        if fits {
            self.left = self.left.map(|name, amount| amount + -needs.get(name));
        }
        fits
    }
}
