//! The configurations that tell the API server which requests to send to which hook.
//!
//! Most requests that are sent fail while Muster is down, so selectors and conditions send only those that a rule
//! could change or refuse. An object selector matches the old object or the new, so an update that removes a label is seen.

mod cel;
mod entry;
mod mutating;
mod validating;

pub use entry::Endpoint;
use serde_json::{Value, json};

use crate::api::builtin::kinds::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use crate::api::keys::MUSTER;
use crate::settings::Settings;

pub fn configurations(endpoint: &Endpoint, authority: Option<&str>, settings: &Settings) -> [Value; 2] {
    let both =
        [(MUTATING_WEBHOOKS, mutating::entries(settings)), (VALIDATING_WEBHOOKS, validating::entries(settings.kinds))];
    both.map(|(kind, entries)| {
        let webhooks = Vec::from_iter(entries.iter().flat_map(|entry| entry.manifests(endpoint, authority)));
        json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": {"name": MUSTER}, "webhooks": webhooks})
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::described::Kinds;
    use crate::api::keys;

    #[test]
    fn coscheduled_pods_are_selected_only_on_request() {
        for coscheduling in [false, true] {
            let settings = Settings { coscheduling, ..Settings::default() };
            let [mutating, _] = configurations(&Endpoint::Url("https://muster".into()), None, &settings);
            assert_eq!(mutating.to_string().contains(keys::COSCHEDULING_GROUP), coscheduling);
        }
    }

    #[test]
    fn two_settings_in_one_process_have_kinds_of_their_own() {
        let both = ["TaskRun: true", "RayJob: false"].map(|yaml| Kinds::choose(yaml).unwrap());
        let covered = both.map(|kinds| {
            let settings = Settings { kinds, ..Settings::default() };
            let [mutating, _] = configurations(&Endpoint::Url("https://muster".into()), None, &settings);
            ["taskruns", "rayjobs"].map(|resource| mutating.to_string().contains(resource))
        });
        assert_eq!(covered, [[true, true], [false, false]]);
    }
}
