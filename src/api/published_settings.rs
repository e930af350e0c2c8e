//! PublishedSettings: the Configuration and the flags that the leader runs with.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::keys::MUSTER_GROUP;
use super::kind;
use super::schema::{CustomResource, Opaque};

/// The settings in force, for commands that work out what Muster would decide. The leader writes the one named muster,
/// and never reads it, so an edit changes no decision.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PublishedSettings {
    /// Under configuration, the file of --config. Under flags, the other flags that were given.
    #[schemars(with = "Opaque")]
    pub spec: Map<String, Value>,
}

kind!(PublishedSettings, MUSTER_GROUP, "v1alpha1", "publishedsettings");

impl CustomResource for PublishedSettings {
    const SHORT_NAMES: &[&str] = &["mustersettings"];
}
