//! ResourceFlavor: one sort of node.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::keys::{self, KUEUE_GROUP};
use crate::api::kind;
use crate::api::meta::{Meta, names};
use crate::api::scheduling::{Taint, Toleration};
use crate::api::schema::{CustomResource, DNS_SUBDOMAIN};
use crate::engine::placement::{Flavor, Labels};
use crate::engine::units::ResourceName;

/// One sort of node, such as a GPU model or spot capacity, that has quota of its own.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ResourceFlavor {
    pub spec: ResourceFlavorSpec,
}

kind!(ResourceFlavor, KUEUE_GROUP, "v1beta2", "resourceflavors");

impl CustomResource for ResourceFlavor {
    const SHORT_NAMES: &[&str] = &["rf", "flavor", "flavors"];
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-rules" = [
    ["!has(self.topologyName) || (has(self.nodeLabels) && size(self.nodeLabels) > 0)", "topologyName needs at least one of nodeLabels"],
    ["!has(oldSelf.topologyName) || (has(self.topologyName) && self.topologyName == oldSelf.topologyName)", "topologyName cannot be changed once it is set"],
]))]
pub struct ResourceFlavorSpec {
    /// The labels of its nodes. Pods that get the flavor get them as their node selector.
    #[schemars(extend("maxProperties" = 8, "x-kubernetes-map-type" = "atomic"))]
    pub node_labels: Labels,
    /// The taints of its nodes. Only pods that tolerate them get the flavor.
    #[schemars(length(max = 8))]
    pub node_taints: Vec<Taint>,
    /// Added to the pods that get the flavor.
    #[schemars(length(max = 8))]
    pub tolerations: Vec<Toleration>,
    /// The Topology of its nodes. With one, Muster chooses where the pods that get the flavor run.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub topology_name: Option<String>,
}

impl ResourceFlavorSpec {
    pub fn to_engine(&self, meta: &Meta) -> Flavor {
        let autoscaled = meta.annotations.truth(keys::AUTOSCALED) == Some(true);
        Flavor {
            autoscaled,
            follows: meta.annotations.get(keys::FOLLOW_NODES).map(|list| followed(list, autoscaled)),
            node_labels: self.node_labels.clone(),
            taints: self.node_taints.iter().map(Into::into).collect(),
            tolerations: self.tolerations.iter().map(Into::into).collect(),
            topology: self.topology_name.clone(),
            fault: names::labels("spec.nodeLabels", &self.node_labels).err(),
        }
    }
}

fn followed(list: &str, is_autoscaled: bool) -> Result<Vec<ResourceName>, String> {
    let mut names = Vec::from_iter(list.split([',', ';', ' ', '\n']).filter(|name| !name.is_empty()));
    names.sort_unstable();
    names.dedup();
    match is_autoscaled {
        true => Err(format!("it has {} too, so its nodes follow the work", keys::AUTOSCALED)),
        false if names.is_empty() => Err("it names no resource; write, for example, nvidia.com/gpu,cpu".into()),
        false => Ok(names.into_iter().map(Into::into).collect()),
    }
}
