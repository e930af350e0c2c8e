//! What a pod set asks of a topology, as a Workload states it and as the annotations of a pod template do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keys::{self, topology::*};
use super::schema::clamped;
use crate::engine::placement::{Labels, Request, Slice};

pub const MOST_LAYERS: usize = 3;

/// Where its pods may be in the topology of its flavor, and how their ranks are told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TopologyRequest {
    /// All its pods share one domain of this level, or it waits.
    pub required: Option<String>,
    /// They share one domain of this level if they can, and else a wider one.
    pub preferred: Option<String>,
    /// They may be anywhere, and are packed.
    pub unconstrained: Option<bool>,
    /// Pod sets with the same name here share their flavor and their domain.
    pub pod_set_group_name: Option<String>,
    /// Each slice shares one domain of this level.
    pub pod_set_slice_required_topology: Option<String>,
    /// How many pods of consecutive ranks make a slice.
    #[serde(deserialize_with = "clamped")]
    pub pod_set_slice_size: Option<i32>,
    /// Layers of slices, widest first, in place of the two fields for a single one.
    #[schemars(length(max = MOST_LAYERS))]
    pub podset_slice_required_topology_constraints: Option<Vec<Layer>>,
    /// The label that has a pod's index.
    pub pod_index_label: Option<String>,
    /// The label that has the index of a pod's subgroup, such as its Job in a JobSet.
    pub sub_group_index_label: Option<String>,
    /// How many subgroups of equal size there are.
    #[serde(deserialize_with = "clamped")]
    pub sub_group_count: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Layer {
    /// The level of which each slice shares one domain.
    #[schemars(length(min = 1, max = 316))]
    pub topology: String,
    #[schemars(range(min = 1))]
    #[serde(deserialize_with = "clamped")]
    pub size: i32,
}

impl TopologyRequest {
    /// `None` if no annotation asks for anything.
    pub fn of(annotations: &Labels) -> Result<Option<Self>, String> {
        let is_known = |key: &str| REQUESTS.contains(&key) || [GROUP, SLICE_SIZE].contains(&key);
        if let Some(key) = annotations.keys().find(|key| key.starts_with(PREFIX) && !is_known(key)) {
            return Err(format!("there is no annotation {key:.100}, so check its spelling"));
        }
        let text = |key: &str| annotations.get(key).map(|value| value.trim().to_owned());
        let wrong = |key: &str, must: &str| format!("{key} is {:.80?}, and must be {must}", annotations[key]);
        let layers = r#"a list such as [{"topology": "example.com/rack", "size": 16}]"#;
        let request = Self {
            required: text(REQUIRED),
            preferred: text(PREFERRED),
            unconstrained: (text(UNCONSTRAINED)
                .map(|it| keys::truth(&it).ok_or_else(|| wrong(UNCONSTRAINED, "true or false"))))
            .transpose()?,
            pod_set_group_name: text(GROUP),
            pod_set_slice_required_topology: text(SLICE_LEVEL),
            pod_set_slice_size: text(SLICE_SIZE)
                .map(|it| it.parse().map_err(|_| wrong(SLICE_SIZE, "a whole number")))
                .transpose()?,
            podset_slice_required_topology_constraints: (text(SLICE_LAYERS))
                .map(|it| serde_json::from_str(&it).map_err(|_| wrong(SLICE_LAYERS, layers)))
                .transpose()?,
            ..Self::default()
        };
        request.to_engine()?;
        Ok(Some(request).filter(|request| *request != Self::default()))
    }

    /// Without what tells ranks. `None` if nothing is left.
    pub fn wishes(&self) -> Option<Self> {
        let wishes = Self { pod_index_label: None, sub_group_index_label: None, sub_group_count: None, ..self.clone() };
        Some(wishes).filter(|wishes| *wishes != Self::default())
    }

    pub fn to_engine(&self) -> Result<Request, String> {
        let kinds = [self.required.is_some(), self.preferred.is_some(), self.unconstrained.is_some()];
        let level = self.required.clone().or_else(|| self.preferred.clone());
        if kinds.into_iter().filter(|is_set| *is_set).count() > 1 {
            return Err(format!("only one of {REQUIRED}, {PREFERRED} and {UNCONSTRAINED} may be set"));
        } else if self.pod_set_group_name.is_some() && level.is_none() {
            return Err(format!("{GROUP} needs {REQUIRED} or {PREFERRED}"));
        }
        let layers = self.podset_slice_required_topology_constraints.as_deref();
        let layers = match (&self.pod_set_slice_required_topology, self.pod_set_slice_size, layers) {
            (None, None, None) => Vec::new(),
            (Some(level), Some(size), None) => vec![Layer { topology: level.clone(), size }],
            (None, None, Some(layers)) if (1..=MOST_LAYERS).contains(&layers.len()) => layers.to_vec(),
            (None, None, Some(_)) => return Err(format!("{SLICE_LAYERS} must have 1 to {MOST_LAYERS} layers")),
            (.., None) => return Err(format!("{SLICE_LEVEL} and {SLICE_SIZE} must be set together")),
            _ => return Err(format!("{SLICE_LAYERS} cannot be set beside {SLICE_LEVEL} or {SLICE_SIZE}")),
        };
        let mut slices: Vec<Slice> = Vec::new();
        for Layer { topology, size } in layers {
            let size =
                u32::try_from(size).ok().filter(|size| *size > 0).ok_or(format!("a slice of {size} pods is none"))?;
            if let Some(wider) = slices.last().filter(|wider| wider.size % size != 0) {
                return Err(format!("slices of {size} pods do not divide those of {} in the layer before", wider.size));
            }
            slices.push(Slice { level: topology, size });
        }
        let is_stated = level.is_some() || !slices.is_empty() || self.unconstrained == Some(true);
        Ok(Request {
            is_stated,
            level,
            is_required: self.required.is_some(),
            slices,
            group: self.pod_set_group_name.clone(),
        })
    }
}
