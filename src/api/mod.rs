//! The objects that Muster reads and writes, and their conversion to the engine's types.
//!
//! Each type holds only the fields that Muster uses. Writes are merge patches, so the rest survives.
//! Doc comments on the fields of custom resources become the descriptions in their CRDs.

mod affinity;
pub mod autoscaling;
pub mod budget;
pub mod builtin;
pub mod condition;
pub mod coscheduling;
pub mod crd;
pub mod described;
pub mod devices;
pub mod history;
pub mod indexes;
pub mod inquiry;
pub mod keys;
pub mod kueue;
pub mod manifests;
pub mod meta;
pub mod pod_group;
pub mod pod_template;
pub mod published_settings;
pub mod quantity;
pub mod queue_policy;
pub mod rendezvous;
pub mod replicated;
pub mod scheduling;
pub mod schema;
mod shared;
pub mod tekton;
pub mod topology_request;

pub use builtin::{Job, Pod, PodPhase};
pub use kueue::Workload;
pub use meta::{Key, Meta, Object, Stamp, Uid};
pub use pod_group::PodGroup;
pub use pod_template::{PodTemplate, Template};
use serde::de::DeserializeOwned;

/// Where objects of one kind are found.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// Whether Muster knows it from a description alone.
    pub is_described: bool,
}

impl Kind {
    pub const fn new(group: &'static str, version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { group, version, name, plural, is_described: false }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn is_kind_of(&self, object: &serde_json::Value) -> bool {
        object["kind"] == self.name && object["apiVersion"] == self.api_version()
    }

    /// The URL path of the collection. An empty namespace stands for all, or for none.
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
        format!("/{root}/{}/{scope}{}", self.api_version(), self.plural)
    }
}

/// What Muster keeps of an object, apart from its metadata.
pub trait Body: DeserializeOwned + Send + 'static {
    const KIND: &'static Kind;
}

/// An object that knows its kind, which for a `Body` follows from its type.
pub trait Typed {
    fn kind(&self) -> &'static Kind;
}

impl<T: Body> Typed for T {
    fn kind(&self) -> &'static Kind {
        T::KIND
    }
}

macro_rules! kind {
    ($type:ident, $group:expr, $version:literal, $plural:literal) => {
        impl $crate::api::Body for $type {
            const KIND: &'static $crate::api::Kind =
                &$crate::api::Kind::new($group, $version, stringify!($type), $plural);
        }
    };
}
pub(crate) use kind;
