//! Works out what pods made from a template would cost in a given namespace, as the cluster is now.

use super::cache::Cache;
use super::hold::Hold;
use crate::api::pod_template::Template;
use crate::api::quantity::checked;
use crate::engine::requests::LimitRange;
use crate::engine::resource_quota::PodUsage;
use crate::engine::workload::{PodSet, Shape, Start};

/// One pod set, before defaults.
#[derive(Clone, Copy, Debug)]
pub struct Pods<'a> {
    pub name: &'a str,
    pub template: &'a Template,
    pub count: u32,
    pub min_count: u32,
}

pub fn shape<'a>(
    cache: &Cache,
    namespace: &str,
    start: Start,
    sets: impl Iterator<Item = Pods<'a>>,
) -> Result<Shape, Hold> {
    let ranges: Vec<LimitRange> =
        cache.limit_ranges.within(namespace).map(|range| range.body.to_engine(&range.meta.name)).collect();
    let read = |pods: Pods| {
        pod_set(cache, &ranges, start, pods)
            .map_err(|fault| Hold::Invalid(format!("In the template of {}: {fault}", pods.name)))
    };
    Ok(Shape { namespace: namespace.into(), pod_sets: sets.map(read).collect::<Result<_, _>>()?, start })
}

fn pod_set(cache: &Cache, ranges: &[LimitRange], start: Start, pods: Pods) -> Result<PodSet, String> {
    let template = pods.template.0.as_ref().map_err(String::clone)?;
    let needs = &template.needs;
    if let Some(feature) = &needs.unsupported {
        return Err(feature.clone());
    }
    let mut resources = needs.resources.clone();
    resources.apply_defaults(ranges);
    resources.check(ranges)?;
    if let Some(name) = &needs.runtime_class {
        let class = cache.runtime_classes.named(name).ok_or_else(|| format!("RuntimeClass {name} does not exist"))?;
        resources.overhead.fill_from(&checked(&class.body.overhead.pod_fixed));
    }
    let mut usage = PodUsage::default();
    if start != Start::Elsewhere {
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
    Ok(PodSet {
        name: pods.name.into(),
        count: pods.count,
        min_count: pods.min_count.min(pods.count),
        requests: resources.requests(),
        usage,
        placement: template.placement(),
    })
}
