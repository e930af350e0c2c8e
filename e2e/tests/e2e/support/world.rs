//! What a story needs of the cluster that it plays in, and what every such cluster starts with.

use std::path::Path;

use anyhow::Result;
use muster_e2e::{AuditedWrite, Client, kinds, kubelet::Node, proxy::Proxy, webhook::Caller};
use serde_json::json;

use super::GPU;

/// Short, so that a test can wait it out. Pods that are meant to linger have a long grace period.
pub const DRAIN_MARGIN: &str = "--drain-margin-seconds=8";

pub const KINDS: &str = "--kinds=
TaskRun: true
PipelineRun: true
Widget:
  apiVersion: example.com/v1
  resource: widgets
  hold: {field: /spec/mode, held: Wait, released: Go}
  podSets: [{name: main, template: /spec/template, count: [{field: /spec/size}]}]
  succeeded: [{field: /status/phase, in: [Done]}]
";

pub trait World {
    fn api(&self) -> &dyn Caller;
    fn is_real(&self) -> bool;
    fn install_crds(&self, path: &Path) -> Result<()>;
    fn add_nodes(&self, nodes: &[Node]) -> Result<()>;
    fn switch_on(&self, node: &str);
    fn switch_off(&self, node: &str) -> Result<()>;
    /// Starts Muster unless it is running.
    fn start_muster(&self, flags: &[&str]) -> Result<()>;
    fn start_muster_behind_proxy(&self) -> Result<Proxy>;
    fn kill_muster(&self);
    fn musters_writes(&self) -> Result<Vec<AuditedWrite>>;
    /// Fails if Muster or a part of the cluster has crashed.
    fn check(&self) -> Result<()>;
}

pub fn nodes() -> [Node; 2] {
    [
        Node::new("steady").labelled("pool", "steady").offering(GPU, "1000"),
        Node::new("spot").labelled("pool", "spot").tainted("spot", "true"),
    ]
}

/// Creates the flavor `default`, and the priority classes `low`, `medium` and `high`.
pub fn furnish(client: &Client) -> Result<()> {
    let create = |kind, object| client.of(kind, "").create(object);
    create(kinds::RESOURCE_FLAVOR, json!({"metadata": {"name": "default"}, "spec": {}}))?;
    for (name, value) in [("low", 10), ("medium", 50), ("high", 100)] {
        create(kinds::WORKLOAD_PRIORITY_CLASS, json!({"metadata": {"name": name}, "value": value}))?;
    }
    Ok(())
}
