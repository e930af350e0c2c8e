//! Works out what pods made from a template would cost in a given namespace, as the cluster is now.

use std::sync::Arc;

use super::owner::{Owner, Pods};
use super::resource_taints;
use crate::api::builtin::RuntimeClass;
use crate::api::pod_group::SPARE;
use crate::api::pod_template::Needs;
use crate::api::quantity::{self, checked};
use crate::api::{Body, PodGroup, PodTemplate, Template, keys};
use crate::engine::placement::{Labels, Occupant, Placement};
use crate::engine::requests::{LimitRange, PodResources};
use crate::engine::resource_quota::PodUsage;
use crate::engine::units::{Amount, Resources};
use crate::engine::workload::{PodSet, Shape, Start};
use crate::state::claims::{self, Shared};
use crate::state::devices::prices;
use crate::state::{Cache, Parked};

/// Without an owner, someone else runs the pods.
pub fn shape<'a>(
    cache: &Cache,
    namespace: &str,
    owner: Option<&Owner>,
    sets: impl Iterator<Item = Pods<'a>>,
) -> Result<Shape, Parked> {
    let start = owner.map_or(Start::Elsewhere, |owner| owner.start);
    let (ranges, is_pooled) = (cache.limit_ranges_in(namespace), owner.is_some_and(|owner| owner.is_pooled));
    let mut shared = Shared::default();
    let read = |pods: Pods<'a>| {
        let ranges = if pods.exist || is_pooled { &[] } else { ranges.as_slice() };
        let is_a_sum = pods.exist && pods.name == SPARE;
        let labels = owner
            .filter(|owner| start == Start::Gang && owner.is_seated && !is_a_sum)
            .map(|owner| labels(Some(owner), &pods.name, pods.template));
        let mut set = pod_set(cache, namespace, ranges, start, &pods, labels)
            .map_err(|fault| Parked::Invalid(format!("In the template of {}: {fault}", pods.name)))?;
        set.shared = shared.cost(cache, namespace, pods.template.claims().iter().filter(|_| pods.count > 0));
        set.requests.fill_from(&set.shared.map(|_, _| Amount::ZERO));
        Ok(set)
    };
    let floor = owner.and_then(|owner| owner.meta.annotations.get(keys::MIN_RESOURCES)).map(|json| {
        let list = serde_json::from_str(json).map_err(|error| error.to_string());
        list.and_then(|list| quantity::requests(&list))
            .map_err(|fault| Parked::Invalid(format!("In {}: {fault}", keys::MIN_RESOURCES)))
    });
    let mut min_resources = floor.transpose()?.unwrap_or_default();
    let mut pod_sets: Vec<PodSet> = sets.map(read).collect::<Result<_, Parked>>()?;
    // Only runs have claims, and their first pod set is a single pod.
    if let Some((set, owner)) = pod_sets.first_mut().zip(owner) {
        set.usage.footprint.add(&owner.volume_claims);
    }
    // No one node need have a pool free, but all of them together must.
    if let Some(PodSet { occupant: Some(occupant), .. }) = pod_sets.first_mut().filter(|_| is_pooled) {
        min_resources.raise_to(&occupant.requests.filter(|name| name.as_str() != "pods"));
        Arc::make_mut(occupant).requests = occupant.requests.filter(|name| name.as_str() == "pods");
    }
    Ok(Shape { namespace: namespace.into(), pod_sets, start, min_resources, is_pooled, ..Shape::default() })
}

/// The resources of a pod as the API server would store it, or why it would not.
pub fn defaulted(cache: &Cache, ranges: &[LimitRange], template: &Template) -> Result<PodResources, String> {
    let needs = &template.0.as_ref().map_err(String::clone)?.needs;
    if let Some(feature) = &needs.unsupported {
        return Err(feature.clone());
    }
    let mut resources = needs.resources.clone();
    resources.apply_defaults(ranges);
    resources.check(ranges)?;
    let overhead = runtime_class(cache, needs)?.map(|class| checked(&class.overhead.pod_fixed));
    // No pod with any other overhead would be let in, whatever its template says.
    if let Some(overhead) = overhead.filter(|overhead| !overhead.is_empty()) {
        resources.overhead = overhead;
    }
    Ok(resources)
}

fn runtime_class<'a>(cache: &'a Cache, needs: &Needs) -> Result<Option<&'a RuntimeClass>, String> {
    let find = |name: &str| match cache.runtime_classes.named(name) {
        Some(class) => Ok(&class.body),
        None => Err(format!("RuntimeClass {name} does not exist")),
    };
    needs.runtime_class.as_deref().map(find).transpose()
}

/// What a pod asks of its node once the API server has added to it, or why the server would refuse it.
fn placement(cache: &Cache, template: &PodTemplate, resources: &PodResources) -> Result<Placement, String> {
    let mut placement = template.placement();
    if let Some(RuntimeClass { scheduling, .. }) = runtime_class(cache, &template.needs)? {
        for (key, value) in &scheduling.node_selector {
            if let Some(own) = placement.node_selector.insert(key.clone(), value.clone()).filter(|own| own != value) {
                return Err(format!("nodeSelector has {key}={own}, where its RuntimeClass has {key}={value}"));
            }
        }
        placement.tolerations.extend(scheduling.tolerations.iter().map(Into::into));
    }
    placement.tolerations.extend(resource_taints::tolerations(cache, resources));
    Ok(placement)
}

fn pod_set(
    cache: &Cache,
    namespace: &str,
    ranges: &[LimitRange],
    start: Start,
    pods: &Pods,
    labels: Option<Labels>,
) -> Result<PodSet, String> {
    let template = pods.template.0.as_ref().map_err(String::clone)?;
    let (needs, mut resources) = (&template.needs, defaulted(cache, ranges, pods.template)?);
    // A pod keeps what its RuntimeClass gave it, whatever has become of that since.
    if pods.exist {
        resources.overhead.clone_from(&needs.resources.overhead);
    }
    let placement = if pods.exist { template.placement() } else { placement(cache, template, &resources)? };
    let mut usage = PodUsage::default();
    if start != Start::Elsewhere && !pods.exist {
        let mut class = needs.class(&resources);
        match &class.priority_class {
            Some(name) if cache.pod_priorities.named(name).is_none() => {
                return Err(format!("PriorityClass {name} does not exist"));
            }
            Some(_) => {}
            None => class.priority_class = cache.default_pod_priority().map(|class| class.meta.name.clone()),
        }
        usage = PodUsage::new(&resources, class);
    }
    let mut on_node = resources.requests();
    let mut requests = prices::of_requests(&cache.devices.inventory, &on_node);
    requests.add(&claims::cost(cache, namespace, claims::own(&needs.claims)));
    on_node.add(&claims::room(cache, namespace, claims::own(&needs.claims))[0]);
    let occupant = labels.map(|labels| occupant(cache, namespace, needs, labels, &on_node));
    Ok(PodSet {
        occupant,
        name: pods.name.to_string(),
        count: pods.count,
        min_count: pods.min_count.min(pods.count),
        on_node: Some(on_node).filter(|on_node| *on_node != requests),
        requests,
        usage,
        placement,
        ..PodSet::default()
    })
}

/// A pod that asks so much of its node. Its devices are also lost to whatever else they could have been.
pub fn occupant(cache: &Cache, namespace: &str, needs: &Needs, labels: Labels, asked: &Resources) -> Arc<Occupant> {
    let mut requests = asked.clone();
    if !needs.claims.is_empty() {
        let [asked, taken] = claims::room(cache, namespace, claims::own(&needs.claims));
        requests.subtract(&asked);
        requests.add(&taken);
    }
    needs.occupant(namespace, labels, requests).into()
}

/// The labels that a gang's pods will have. Those that name one gang would give each a shape of its own,
/// so they are left out unless the gang has an anti-affinity that could refer to them.
pub fn labels(owner: Option<&Owner>, pod_set: &str, template: &Template) -> Labels {
    let mut labels = template.get().map(|template| template.labels.clone()).unwrap_or_default();
    let mut templates = owner.iter().flat_map(|owner| &owner.sets).map(|set| set.pods.template).chain([template]);
    let is_made = |owner: &&Owner| owner.sets.iter().any(|set| set.pods.name == pod_set && !set.pods.exist);
    if !templates.any(|template| template.get().is_some_and(|it| !it.needs.anti_affinity.is_empty())) {
        labels.retain(|key, _| !key.ends_with("controller-uid") && !key.ends_with("job-name"));
    } else if let Some(group) = owner.filter(|owner| owner.target.kind == PodGroup::KIND).filter(is_made) {
        labels.extend([(keys::POD_GROUP.into(), group.meta.name.to_string()), (keys::SUBSET.into(), pod_set.into())]);
    }
    labels
}
