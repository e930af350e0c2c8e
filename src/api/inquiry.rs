//! Inquiry: how someone who cannot read the whole cluster asks Muster about their work.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::keys::MUSTER_GROUP;
use super::kind;
use super::schema::{CustomResource, Opaque};

/// A question of muster explain, status or ui. It is only ever created in a dry run, and comes back with its answer.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Inquiry {
    /// Its form is private to one release of Muster, as is that of the answer.
    #[schemars(with = "Opaque")]
    pub question: Map<String, Value>,
    #[schemars(with = "Opaque")]
    pub answer: Map<String, Value>,
}

kind!(Inquiry, MUSTER_GROUP, "v1alpha1", "inquiries");

impl CustomResource for Inquiry {
    const NAMESPACED: bool = true;
    const SHORT_NAMES: &[&str] = &["musterinquiry"];
}
