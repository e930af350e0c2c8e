//! A StatefulSet, reduced to the labels that it gives to new pods.

use serde::Deserialize;

use crate::api::kind;
use crate::api::meta::{Labelled, MetaMap};

#[derive(Clone, Debug, Deserialize)]
pub struct StatefulSet {
    spec: Spec,
    #[serde(default)]
    status: Status,
}

kind!(StatefulSet, "apps", "v1", "statefulsets");

#[derive(Clone, Debug, Deserialize)]
struct Spec {
    template: Template,
}

#[derive(Clone, Debug, Deserialize)]
struct Template {
    metadata: Labelled<MetaMap>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    update_revision: String,
}

impl StatefulSet {
    pub fn pod_labels(&self) -> &MetaMap {
        &self.spec.template.metadata.labels
    }

    /// What its newest pods have in the label `controller-revision-hash`. Empty until its controller has seen it.
    pub fn revision(&self) -> &str {
        &self.status.update_revision
    }
}
