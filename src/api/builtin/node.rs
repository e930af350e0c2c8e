//! A node, reduced to what the scheduler filters on.

use jiff::Timestamp;
use serde::Deserialize;

use crate::api::quantity::{ResourceList, checked};
use crate::api::scheduling::Taint;
use crate::api::{kind, shared};
use crate::engine::placement;
use crate::engine::placement::{NodeLabels, NodeSpec, Window};
use crate::engine::units::Time;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireNode")]
pub struct Node(pub NodeSpec);

kind!(Node, "", "v1", "nodes");

#[derive(Deserialize)]
struct WireNode {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: placement::Labels,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "muster.dev/maintenance")]
    maintenance: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: ResourceList,
    conditions: Vec<NodeCondition>,
}

#[derive(Deserialize)]
struct NodeCondition {
    r#type: String,
    status: String,
}

impl From<WireNode> for Node {
    /// The node controller adds the same taints, but a moment later.
    fn from(WireNode { metadata, spec, status }: WireNode) -> Self {
        let ready = status.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True");
        let states =
            [("node.kubernetes.io/not-ready", !ready), ("node.kubernetes.io/unschedulable", spec.unschedulable)];
        let implied = states.into_iter().filter(|(_, holds)| *holds);
        let implied = implied.map(|(key, _)| placement::Taint {
            key: key.into(),
            value: String::new(),
            effect: "NoSchedule".into(),
        });
        Self(NodeSpec {
            labels: NodeLabels::new(metadata.labels, |label| shared::one(&label)),
            taints: spec.taints.iter().map(Into::into).chain(implied).collect(),
            allocatable: checked(&status.allocatable),
            maintenance: metadata.annotations.maintenance.and_then(|text| window(&text).ok()),
        })
    }
}

/// Reads `START/END`, of which the end may be left out.
pub fn window(text: &str) -> Result<Window, String> {
    let time = |part: &str| {
        let fault = |_| {
            format!("{part:.60?} is not a time with a zone, such as 2030-01-31T12:00:00Z; write START/END or START")
        };
        part.parse::<Timestamp>().map(|at| Time(at.as_millisecond())).map_err(fault)
    };
    let (start, end) = text.split_once('/').unwrap_or((text, ""));
    let (start, end) = (time(start.trim())?, if end.trim().is_empty() { Time::NEVER } else { time(end.trim())? });
    if end > start { Ok(Window { start, end }) } else { Err("its end is not after its start".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_read_as_people_type_it_or_refused() {
        let (start, end) = (Time(3_600_000), Time(7_200_000));
        for text in ["1970-01-01T01:00:00Z/1970-01-01T02:00:00Z", " 1970-01-01 02:00+01:00 / 1970-01-01t02:00z "] {
            assert_eq!(window(text), Ok(Window { start, end }), "{text}");
        }
        for text in ["1970-01-01T01:00:00Z", "1970-01-01T01:00:00Z/"] {
            assert_eq!(window(text), Ok(Window { start, end: Time::NEVER }), "{text}");
        }
        for text in ["", "tomorrow", "1970-01-01T01:00:00", "01/02/1970", "1970-01-01T01:00:00Z/1970-01-01T01:00:00Z"] {
            assert!(window(text).is_err(), "{text}");
        }
    }
}
