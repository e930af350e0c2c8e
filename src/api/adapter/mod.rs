//! Kinds that Muster queues from a description alone: how they are held, what pods they make, and how they end.
//!
//! `description` is what an administrator writes, and `shipped.yaml` has Muster's own. `object` and `sets` read an
//! object by its description. A process chooses its kinds once, before it reads any object, because they take part in
//! decoding and in telling whose Workload is whose.

mod description;
mod object;
mod path;
mod sets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::OnceLock;

pub use description::{Builder, Description, PodMarks};
pub use object::{Adapted, Blueprint, HoldState};
pub use path::nest;
use serde::Deserialize;
use serde_json::Value;
pub use sets::Set;

use super::meta::OwnerRef;
use super::{Kind, keys};

static CHOSEN: OnceLock<&'static Kinds> = OnceLock::new();

#[derive(Debug)]
pub struct Kinds {
    pub described: Vec<Adapter>,
    pub strangers: Vec<Stranger>,
}

/// A kind that Kueue queues and Muster does not, so that its queue label would hold nothing.
#[derive(Debug)]
pub struct Stranger {
    /// The version may be `*`.
    pub kind: Kind,
    /// False if it was given a description, or left to another controller.
    pub is_refused: bool,
}

#[derive(Debug)]
pub struct Adapter {
    pub kind: Kind,
    pub rules: Description,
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

/// The standard kinds, changed by a YAML map from a kind to `true`, `false` or a description.
pub fn choose(yaml: &str) -> Result<&'static Kinds, String> {
    amend(yaml, false)
}

/// The same, beginning with the optional kinds on too.
pub fn choose_from_all(yaml: &str) -> Result<&'static Kinds, String> {
    amend(yaml, true)
}

fn amend(yaml: &str, from_all: bool) -> Result<&'static Kinds, String> {
    let Shipped { standard: mut chosen, optional, refused } =
        serde_saphyr::from_str(include_str!("shipped.yaml")).map_err(|error| error.to_string())?;
    let shipped: BTreeMap<String, Value> = optional.into_iter().chain(chosen.clone()).collect();
    if from_all {
        chosen = shipped.clone();
    }
    let wishes: Option<BTreeMap<String, Value>> = serde_saphyr::from_str(yaml).map_err(|error| error.to_string())?;
    let wishes = wishes.unwrap_or_default();
    for (name, wish) in wishes.clone() {
        match (wish, shipped.get(&name)) {
            (Value::Bool(false), known) if known.is_some() || refused.contains_key(&name) => chosen.remove(&name),
            (Value::Bool(true), Some(description)) => chosen.insert(name, description.clone()),
            (description @ Value::Object(_), _) => chosen.insert(name, description),
            (_, Some(_)) => return Err(format!("{name}: must be true, false or a description")),
            (_, None) => {
                let known = Vec::from_iter(shipped.into_keys()).join(", ");
                return Err(format!("{name}: needs a description, since it is none of {known}"));
            }
        };
    }
    let adapters = chosen.into_iter().map(Adapter::new).collect::<Result<Vec<_>, _>>()?;
    let mut resources = BTreeMap::new();
    for Adapter { kind, .. } in &adapters {
        if let Some(other) = resources.insert((kind.group, kind.plural), kind.name) {
            return Err(format!("{}.resource is that of {other} too", kind.name));
        }
    }
    let strangers = refused.into_iter().map(|(name, Location { group, version, resource })| {
        let is_it = |Adapter { kind, .. }: &Adapter| {
            kind.group == group && kind.plural == resource && (version == "*" || kind.version == version)
        };
        let is_refused = wishes.get(&name) != Some(&Value::Bool(false)) && !adapters.iter().any(is_it);
        let kind = Kind { group: group.leak(), version: version.leak(), name: name.leak(), plural: resource.leak() };
        Stranger { kind, is_refused }
    });
    let strangers = strangers.collect();
    Ok(Box::leak(Box::new(Kinds { described: adapters, strangers })))
}

/// Makes these the kinds of this process. The first call counts.
pub fn install(kinds: &'static Kinds) {
    CHOSEN.get_or_init(|| kinds);
}

pub fn all() -> &'static [Adapter] {
    CHOSEN.get().map_or(&[], |kinds| &kinds.described)
}

pub fn strangers() -> &'static [Stranger] {
    CHOSEN.get().map_or(&[], |kinds| &kinds.strangers)
}

pub fn of(kind: &Kind) -> Option<&'static Adapter> {
    all().iter().find(|adapter| adapter.kind == *kind)
}

pub fn of_owner(owner: &OwnerRef) -> Option<&'static Adapter> {
    all().iter().find(|adapter| owner.is(&adapter.kind))
}

pub fn of_object(object: &Value) -> Option<&'static Adapter> {
    all().iter().find(|Adapter { kind, .. }| object["kind"] == kind.name && object["apiVersion"] == kind.api_version())
}

impl Adapter {
    fn new((name, description): (String, Value)) -> Result<Self, String> {
        if !name.starts_with(|first: char| first.is_ascii_uppercase())
            || !name.chars().all(|c| c.is_ascii_alphanumeric())
        {
            return Err(format!("{name:?} is not a kind, such as JobSet"));
        }
        let rules: Description = serde_path_to_error::deserialize(description).map_err(|error| {
            let path = error.path().to_string();
            format!("{}: {}", format!("{name}.{path}").trim_end_matches('.'), error.inner())
        })?;
        rules.check().map_err(|(field, fault)| format!("{name}.{field} {fault}"))?;
        let (group, version) = rules.api_version.clone().leak().split_once('/').unwrap_or_default();
        if [keys::KUEUE_GROUP, keys::MUSTER_GROUP].contains(&group) {
            return Err(format!("{name}.apiVersion is that of Muster's own kinds"));
        }
        Ok(Self { kind: Kind { group, version, name: name.leak(), plural: rules.resource.clone().leak() }, rules })
    }
}
