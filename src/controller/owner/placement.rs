//! What an admission adds to the pods of one pod set.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::keys;
use crate::api::kueue::Workload;
use crate::api::meta::Object;
use crate::api::pod_template::Steering;
use crate::cluster::patch::difference;
use crate::controller::cache::Cache;
use crate::engine::placement::Labels;

const LONGEST_LABEL_VALUE: usize = 63;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    pub labels: Labels,
    pub annotations: Labels,
    /// The template's own, with what the flavors add.
    pub steering: Steering,
}

impl Marks {
    /// The keys that a started template may carry, so that a patch can take them off.
    pub fn on_started(steering: Steering) -> Self {
        let blank = |keys: &[&str]| keys.iter().map(|key| ((*key).to_owned(), String::new())).collect();
        Self {
            labels: blank(&[keys::POD_SET, keys::LOCAL_QUEUE, keys::CLUSTER_QUEUE]),
            annotations: blank(&[keys::WORKLOAD]),
            steering,
        }
    }

    pub fn only(steering: Steering) -> Self {
        Self { steering, ..Self::default() }
    }

    pub fn to_template(&self) -> Value {
        let tolerations = Some(&self.steering.tolerations).filter(|all| !all.is_empty());
        json!({
            "metadata": {"labels": self.labels, "annotations": self.annotations},
            "spec": {"nodeSelector": self.steering.node_selector, "tolerations": tolerations},
        })
    }

    /// The merge patch for a pod template that has these marks and should have the others.
    pub fn change_to(&self, other: &Self) -> Value {
        difference(&self.to_template(), &other.to_template())
    }
}

/// `None` if the pod set has no admission.
pub fn placement(cache: &Cache, workload: &Object<Workload>, pod_set: &str, own: &Steering) -> Option<Marks> {
    let admission = workload.body.status.reservation()?;
    let mut steering = own.clone();
    let flavors: BTreeSet<&String> = admission.pod_set(pod_set)?.flavors.values().collect();
    for flavor in flavors.into_iter().filter_map(|name| cache.flavors.named(name)) {
        steering.node_selector.extend(flavor.body.spec.node_labels.clone());
        for toleration in &flavor.body.spec.tolerations {
            if !steering.tolerations.contains(toleration) {
                steering.tolerations.push(toleration.clone());
            }
        }
    }
    let labels = [
        (keys::POD_SET, pod_set),
        (keys::LOCAL_QUEUE, &workload.body.spec.queue_name),
        (keys::CLUSTER_QUEUE, &admission.cluster_queue),
    ];
    let labels = labels.into_iter().filter(|(_, value)| value.len() <= LONGEST_LABEL_VALUE);
    Some(Marks {
        labels: labels.map(|(key, value)| (key.into(), value.into())).collect(),
        annotations: [(keys::WORKLOAD.into(), workload.meta.name.to_string())].into(),
        steering,
    })
}
