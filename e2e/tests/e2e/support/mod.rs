//! The words that tests are written in. Unlike the library, these panic, at the test's own line.

pub mod frameworks;
mod in_memory;
mod manifests;
mod nodes;
mod object;
mod pods;
mod queue;
mod racks;
mod real;
mod replicas;
mod settle;
mod stall;
mod story;
mod work;
mod world;

pub use kube::api::DeleteParams;
pub use manifests::{
    GPU, Manifest, Template, bare, container, gang, gathering, job, manifest, pod, replicated, workload,
};
pub use muster_e2e::{View, clock::now, kinds::*, quantity::millis};
pub use object::Object;
pub use queue::{Queue, queue};
pub use racks::{BLOCK, HOST, RACK, TOPOLOGY_GATE, topology};
pub use real::server;
pub use replicas::{SHORT_LEASE, STEADY_LEASE};
pub use serde_json::{Value, json};
pub use story::Story;
pub use work::Work;
pub use world::KINDS;

#[track_caller]
pub fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} does not mention {part:?}");
}

/// The timestamp at a JSON pointer, in seconds since the epoch.
#[track_caller]
pub fn seconds_at(object: &impl View, pointer: &str) -> i64 {
    let timestamp: k8s_openapi::jiff::Timestamp = object.text(pointer).parse().expect(pointer);
    timestamp.as_second()
}
