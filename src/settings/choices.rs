//! A Configuration with the flags that win over it: all that the `Settings` are made from, in a form that can be stored.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Settings;
use super::configuration::{self, Reading};
use crate::api::described::Kinds;
use crate::api::published_settings::PublishedSettings;
use crate::engine::policy::FairStrategies;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration: Option<Value>,
    pub flags: Flags,
}

macro_rules! flags {
    ($($name:ident: $type:ty,)*) => {
        /// Those that were given.
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct Flags {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$type>,)*
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            pub kinds: BTreeMap<String, Value>,
        }

        impl Flags {
            pub fn over(self, base: Self) -> Self {
                Self { $($name: self.$name.or(base.$name),)* kinds: base.kinds.into_iter().chain(self.kinds).collect() }
            }
        }
    };
}

flags! {
    drain_margin_seconds: u32,
    max_drain_seconds: u32,
    pods_ready_timeout_seconds: u32,
    requeue_backoff_seconds: u32,
    max_schedule_timeout_seconds: u32,
    finished_workload_retention_seconds: u32,
    history_retention_seconds: u32,
    history_mebibytes: u32,
    coscheduling: bool,
    fair_sharing: bool,
    fair_sharing_strategies: String,
    usage_half_life_seconds: u32,
    max_borrowed_protection_seconds: u32,
}

impl Choices {
    pub fn published(object: &PublishedSettings) -> Result<Self, String> {
        serde_json::from_value(object.spec.clone().into()).map_err(|error| error.to_string())
    }

    /// Each flag replaces that of `base`, and a file replaces its whole file.
    pub fn over(self, base: Self) -> Self {
        Self { configuration: self.configuration.or(base.configuration), flags: self.flags.over(base.flags) }
    }

    pub fn settings(&self) -> Result<Settings, String> {
        let reading = self.configuration.as_ref().map(configuration::interpret).unwrap_or_default();
        reading.verdict()?;
        let (Reading { settings: mut chosen, mut kinds, .. }, flags) = (reading, &self.flags);
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        for (flag, setting) in [
            (flags.drain_margin_seconds, &mut chosen.drain_margin),
            (flags.max_drain_seconds, &mut chosen.max_drain),
            (flags.pods_ready_timeout_seconds, &mut chosen.pods_ready_timeout),
            (flags.requeue_backoff_seconds, &mut chosen.requeue_backoff),
            (flags.max_schedule_timeout_seconds, &mut chosen.max_schedule_timeout),
            (flags.history_retention_seconds, &mut chosen.history_retention),
            (flags.usage_half_life_seconds.map(|it| it.max(1)), &mut chosen.rules.usage_half_life),
            (flags.max_borrowed_protection_seconds, &mut chosen.rules.max_borrowed_protection),
        ] {
            *setting = flag.map_or(*setting, seconds);
        }
        chosen.longest_backoff =
            chosen.longest_backoff.max(flags.requeue_backoff_seconds.map(seconds).unwrap_or_default());
        chosen.retention = flags.finished_workload_retention_seconds.map(seconds).or(chosen.retention);
        chosen.history_bytes = flags.history_mebibytes.map_or(chosen.history_bytes, |it| u64::from(it) << 20);
        chosen.coscheduling = flags.coscheduling.unwrap_or_default();
        let stated = flags.fair_sharing_strategies.as_deref().map(configuration::strategies).transpose()?;
        let strategies = stated.or(chosen.rules.fair_sharing).unwrap_or(FairStrategies::Both);
        chosen.rules.fair_sharing =
            flags.fair_sharing.unwrap_or(chosen.rules.fair_sharing.is_some()).then_some(strategies);
        if !flags.kinds.is_empty() {
            kinds.extend(flags.kinds.clone());
            let wishes = Value::from_iter(kinds).to_string();
            chosen.kinds = Kinds::choose(&wishes).map_err(|fault| format!("in --kinds, {fault}"))?;
        }
        Ok(chosen)
    }
}
