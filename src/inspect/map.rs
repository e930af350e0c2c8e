//! The nodes of each flavor that has a topology, and who holds what on them.

use serde::Serialize;

use super::answers::quantities;
use super::view::View;
use crate::api::Workload;
use crate::engine::explain::{self, MappedNode, Tenure};
use crate::engine::placement::HOSTNAME;
use crate::engine::units::{ResourceName, Resources};
use crate::operator::report::domains::is_free;
use crate::state::Task;

pub struct Map {
    pub flavor: String,
    /// The narrowest above the hostname.
    pub level: Option<String>,
    /// What the shares of its nodes are of: a device if they have any.
    pub resource: String,
    /// In the order of their paths.
    pub nodes: Vec<Node>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub name: String,
    /// The path of its domain at the map's level.
    #[serde(skip)]
    pub domain: String,
    pub is_usable: bool,
    pub is_free: bool,
    /// In hundredths: what runs, is expected, stops and is claimed, and what pods without a Workload take.
    #[serde(skip)]
    pub shares: [u8; 5],
    #[serde(with = "quantities")]
    pub allocatable: Resources,
    #[serde(with = "quantities")]
    pub free: Resources,
    #[serde(skip)]
    pub holders: Vec<Holder>,
}

#[derive(Serialize)]
pub struct Holder {
    pub namespace: String,
    pub name: String,
    pub workload: Option<String>,
    pub tenure: &'static str,
    pub pods: u32,
    #[serde(with = "quantities")]
    pub uses: Resources,
}

/// Empty for whoever cannot see all work.
pub fn maps(view: &View) -> Vec<Map> {
    let map = |map: &explain::Map| {
        let wide = map.levels.iter().position(|level| level == HOSTNAME).unwrap_or(map.levels.len());
        let resource = scarcest(map);
        let nodes = map.nodes.iter().map(|it| node(view, it, it.path[..wide].join("/"), &resource)).collect();
        Map {
            flavor: map.flavor.to_string(),
            level: map.levels[..wide].last().cloned(),
            resource: resource.to_string(),
            nodes,
        }
    };
    view.maps.iter().map(map).collect()
}

/// The device of which the largest part is taken, or else the CPU.
fn scarcest(map: &explain::Map) -> ResourceName {
    let [mut all, mut free] = [Resources::default(), Resources::default()];
    for node in &map.nodes {
        all.add(&node.allocatable);
        free.add(&node.free);
    }
    let devices = all.iter().filter(|(name, all)| name.as_str().contains('/') && all.millis() > 0);
    let left = devices.map(|(name, all)| (free.get(name).as_units() / all.as_units(), name));
    left.min_by(|a, b| a.0.total_cmp(&b.0)).map_or("cpu".into(), |(_, name)| name.clone())
}

fn node(view: &View, node: &MappedNode, domain: String, resource: &ResourceName) -> Node {
    let held = [Tenure::Runs, Tenure::Expected, Tenure::Stops, Tenure::Claims].map(|tenure| {
        node.holders.iter().filter(|it| it.tenure == tenure).map(|it| it.uses.get(resource).as_units()).sum::<f64>()
    });
    let ([runs, expected, stops, claims], all) = (held, node.allocatable.get(resource).as_units());
    // A claim counts on the room of work that stops.
    let others = all - node.free.get(resource).as_units() - runs - expected - stops.max(claims);
    let share = |units: f64| if units > 1e-6 { (units / all * 100.0).round().clamp(1.0, 100.0) as u8 } else { 0 };
    let shown =
        |resources: &Resources| resources.filter(|it| it == resource || ["cpu", "memory"].contains(&it.as_str()));
    let holders = node.holders.iter().filter_map(|holder| {
        let (key, name, workload) = match view.state.records.task(holder.id)? {
            Task::Workload(key) => {
                (key, Workload::work_name(&view.state.cache.workloads.get(key)?.meta), Some(&key.name))
            }
            Task::PodGroup(key) => (key, format!("podgroup/{}", key.name), None),
            _ => return None,
        };
        let tenure = match holder.tenure {
            Tenure::Runs => "running",
            Tenure::Expected => "expected",
            Tenure::Stops => "stopping",
            Tenure::Claims => "claimed",
        };
        let (namespace, workload) = (key.namespace.to_string(), workload.map(ToString::to_string));
        Some(Holder { namespace, name, workload, tenure, pods: holder.pods, uses: shown(&holder.uses) })
    });
    Node {
        name: node.name.to_string(),
        domain,
        is_usable: node.is_usable,
        is_free: is_free(node),
        shares: [runs, expected, stops, claims, others].map(share),
        allocatable: shown(&node.allocatable),
        free: shown(&node.free),
        holders: holders.collect(),
    }
}
