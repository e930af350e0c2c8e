//! The choice of described kinds: those of `shipped.yaml`, as an administrator has changed them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::kind::DescribedKind;
use crate::api::meta::OwnerRef;
use crate::api::replicated::LeaderWorkerSet;
use crate::api::{Body, Kind, manifests};

/// A choice is never freed, so that every `Kind` is `'static`. Make one for each start, and not for each use.
#[derive(Debug)]
pub struct Kinds {
    pub described: Vec<DescribedKind>,
    pub unsupported: Vec<UnsupportedKind>,
    /// False if LeaderWorkerSets were given a description, or left to another controller.
    pub has_leader_worker_sets: bool,
}

/// A kind that Kueue queues and Muster does not, so that its queue label would hold nothing.
#[derive(Debug)]
pub struct UnsupportedKind {
    /// The version may be `*`.
    pub kind: Kind,
    /// False if it was given a description, or left to another controller.
    pub is_refused: bool,
}

#[derive(Deserialize)]
struct Shipped {
    standard: BTreeMap<String, Value>,
    optional: BTreeMap<String, Value>,
    refused: BTreeMap<String, Location>,
}

#[derive(Deserialize)]
struct Location {
    group: String,
    version: String,
    resource: String,
}

/// The standard kinds.
impl Default for &'static Kinds {
    fn default() -> Self {
        static STANDARD: LazyLock<&Kinds> = LazyLock::new(|| Kinds::choose("").expect("shipped.yaml is valid"));
        *STANDARD
    }
}

impl Kinds {
    /// The standard kinds, changed by a YAML map from a kind to `true`, `false` or a description.
    pub fn choose(yaml: &str) -> Result<&'static Self, String> {
        amend(yaml, false)
    }

    /// The same, beginning with the optional kinds on too.
    pub fn choose_from_all(yaml: &str) -> Result<&'static Self, String> {
        amend(yaml, true)
    }

    pub fn of(&self, kind: &Kind) -> Option<&DescribedKind> {
        self.described.iter().find(|described| described.kind == *kind)
    }

    pub fn of_owner(&self, owner: &OwnerRef) -> Option<&DescribedKind> {
        self.described.iter().find(|described| owner.is(&described.kind))
    }

    pub fn of_object(&self, object: &Value) -> Option<&DescribedKind> {
        self.described.iter().find(|described| described.is_kind_of(object))
    }
}

fn amend(yaml: &str, from_all: bool) -> Result<&'static Kinds, String> {
    let Shipped { standard: mut chosen, optional, refused } =
        serde_saphyr::from_str(include_str!("shipped.yaml")).map_err(|error| error.to_string())?;
    let shipped: BTreeMap<String, Value> = optional.into_iter().chain(chosen.clone()).collect();
    if from_all {
        chosen = shipped.clone();
    }
    let wishes: Option<BTreeMap<String, Value>> =
        serde_saphyr::from_str(yaml).map_err(|error| manifests::fault(&error))?;
    let wishes = wishes.unwrap_or_default();
    for (name, wish) in wishes.clone() {
        match (wish, shipped.get(&name)) {
            (Value::Bool(false), known) if known.is_some() || refused.contains_key(&name) => chosen.remove(&name),
            (Value::Bool(true), Some(description)) => chosen.insert(name, description.clone()),
            (Value::Bool(true), None) if name == LeaderWorkerSet::KIND.name => None,
            (description @ Value::Object(_), _) => chosen.insert(name, description),
            (_, Some(_)) => return Err(format!("{name}: must be true, false or a description")),
            (_, None) => {
                let known = Vec::from_iter(shipped.into_keys()).join(", ");
                return Err(format!("{name}: needs a description, since it is none of {known}"));
            }
        };
    }
    let described = chosen.into_iter().map(DescribedKind::new).collect::<Result<Vec<_>, _>>()?;
    let mut resources = BTreeMap::new();
    for DescribedKind { kind, .. } in &described {
        if let Some(other) = resources.insert((kind.group, kind.plural), kind.name) {
            return Err(format!("{}.resource is that of {other} too", kind.name));
        }
    }
    let mut unsupported = Vec::from_iter(refused.into_iter().map(|(name, Location { group, version, resource })| {
        let is_it = |DescribedKind { kind, .. }: &DescribedKind| {
            kind.group == group && kind.plural == resource && (version == "*" || kind.version == version)
        };
        let is_refused = wishes.get(&name) != Some(&Value::Bool(false)) && !described.iter().any(is_it);
        UnsupportedKind { kind: Kind::new(group.leak(), version.leak(), name.leak(), resource.leak()), is_refused }
    }));
    let has_leader_worker_sets =
        unsupported.extract_if(.., |it| it.kind == *LeaderWorkerSet::KIND).any(|it| it.is_refused);
    Ok(Box::leak(Box::new(Kinds { described, unsupported, has_leader_worker_sets })))
}
