//! StatefulSets and LeaderWorkerSets, whose pods are queued in groups that have no end.
//!
//! Nothing holds such an object. Its pods are gated as they are made, and name their group's Workload.

use serde::Deserialize;
use serde_json::{Value, json};

use super::meta::MetaMap;
use super::{Body, Key, Kind, Meta, Template, Workload, kind};

/// The labels that a LeaderWorkerSet gives to its pods.
pub const SET_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
pub const GROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
pub const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
/// Those of a StatefulSet.
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";

/// On the copy that a manager of several clusters has made: a label, and an annotation with the original's UID.
const ORIGIN: &str = "kueue.x-k8s.io/multikueue-origin";
const ORIGIN_UID: &str = "kueue.x-k8s.io/multikueue-origin-uid";

pub const MAIN: &str = "main";
pub const LEADER: &str = "leader";
pub const WORKER: &str = "worker";

/// One pod set of a group.
#[derive(Clone, Debug)]
pub struct Role {
    pub name: &'static str,
    pub count: u32,
    pub template: Template,
    /// Where the template is in the object, and the `volumes` that its pods get beyond it.
    pub source: Value,
}

impl Role {
    /// `claims` are the object's `volumeClaimTemplates`, whose volumes limit where a pod can go.
    fn read(name: &'static str, count: u32, (pointer, own): (&str, &Value), claims: &Value) -> Self {
        let names = claims.as_array().into_iter().flatten().map(|claim| &claim["metadata"]["name"]);
        let volumes =
            Value::from_iter(names.map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}})));
        let mut template = own.clone();
        add_volumes(&mut template, &volumes);
        Self { name, count, template: Template::of(&template), source: json!({"pointer": pointer, "volumes": volumes}) }
    }
}

pub fn add_volumes(template: &mut Value, volumes: &Value) {
    let added = volumes.as_array().filter(|all| !all.is_empty());
    if let Some((spec, added)) = template.get_mut("spec").and_then(Value::as_object_mut).zip(added) {
        let own = spec.get("volumes").and_then(Value::as_array).into_iter().flatten();
        let all = own.chain(added).cloned().collect();
        spec.insert("volumes".into(), all);
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct StatefulSet {
    /// Its one pod set.
    pub pods: Role,
    /// The ordinal of its first pod.
    pub first: u32,
    pub pod_labels: MetaMap,
    /// What its newest pods have in the label `controller-revision-hash`. Empty until its controller has seen it.
    pub revision: String,
}

kind!(StatefulSet, "apps", "v1", "statefulsets");

impl From<Wire> for StatefulSet {
    fn from(Wire { spec, status }: Wire) -> Self {
        let template = ("/spec/template", &spec["template"]);
        Self {
            pods: Role::read(MAIN, count(&spec["replicas"]), template, &spec["volumeClaimTemplates"]),
            first: u32::deserialize(&spec["ordinals"]["start"]).unwrap_or(0),
            pod_labels: MetaMap::deserialize(&spec["template"]["metadata"]["labels"]).unwrap_or_default(),
            revision: status["updateRevision"].as_str().unwrap_or_default().into(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct LeaderWorkerSet {
    /// How many groups it has outside a rollout.
    pub replicas: u32,
    /// Of each group.
    pub roles: Vec<Role>,
}

kind!(LeaderWorkerSet, "leaderworkerset.x-k8s.io", "v1", "leaderworkersets");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    spec: Value,
    status: Value,
}

/// A count that is 1 unless it is stated.
fn count(stated: &Value) -> u32 {
    stated.as_i64().map_or(1, |count| count.clamp(0, i32::MAX.into()).try_into().unwrap_or(0))
}

impl From<Wire> for LeaderWorkerSet {
    fn from(Wire { spec, .. }: Wire) -> Self {
        let group = &spec["leaderWorkerTemplate"];
        let role = |name, count, field: &str| {
            let pointer = format!("/spec/leaderWorkerTemplate/{field}");
            Role::read(name, count, (&pointer, &group[field]), &group["volumeClaimTemplates"])
        };
        let size = count(&group["size"]).max(1);
        let roles = match group["leaderTemplate"].is_null() {
            true => vec![role(MAIN, size, "workerTemplate")],
            false => vec![role(LEADER, 1, "leaderTemplate"), role(WORKER, size - 1, "workerTemplate")],
        };
        Self { replicas: count(&spec["replicas"]), roles }
    }
}

impl LeaderWorkerSet {
    /// The group of one of its pods, and its pod set there. A leader gets the label of its group from a webhook that may
    /// come after Muster's.
    pub fn place_of<'a>(&self, pod: &str, label: impl Fn(&str) -> Option<&'a str>) -> Option<(u32, &'static str)> {
        let leads = label(WORKER_INDEX) == Some("0");
        let index = label(GROUP_INDEX).and_then(|it| it.parse().ok()).or_else(|| ordinal(pod).filter(|_| leads))?;
        Some((index, if leads { self.roles.first() } else { self.roles.last() }?.name))
    }
}

/// The number that ends the name of a StatefulSet's pod.
pub fn ordinal(pod: &str) -> Option<u32> {
    pod.rsplit_once('-')?.1.parse().ok()
}

/// Whether a manager has made its Workloads.
pub fn is_a_copy(maker: &Meta) -> bool {
    maker.labels.get(ORIGIN).is_some()
}

/// The Workload of a StatefulSet, or with an index that of a group of a LeaderWorkerSet, under the name that Kueue gives it.
pub fn group_key(maker: &Meta, index: Option<u32>) -> Key {
    let uid = maker.annotations.get(ORIGIN_UID).filter(|_| is_a_copy(maker)).unwrap_or(&maker.uid);
    let (kind, name): (&Kind, _) = match index {
        Some(index) => (LeaderWorkerSet::KIND, format!("{}-{index}", maker.name)),
        None => (StatefulSet::KIND, maker.name.to_string()),
    };
    Workload::key_for(kind.group, kind.name, &maker.key().sibling(&name), uid)
}
