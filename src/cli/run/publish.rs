//! Keeps the settings in force in the cluster, where the commands that only look find them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::api::keys::{LEASE_NAMESPACE, MUSTER};
use crate::api::published_settings::PublishedSettings;
use crate::api::{Body, Key, Kind};
use crate::cluster::{Client, Failure};
use crate::settings::choices::Choices;

const KIND: &Kind = PublishedSettings::KIND;
/// So that an object which was edited or deleted, or whose CRD came late, is soon right.
const CHECK_GAP: Duration = Duration::from_secs(60);

/// Nothing that the operator decides depends on it, so a failure is only logged.
pub async fn keep(client: Client, choices: Choices, lease_namespace: Option<String>) {
    let mut said = None;
    loop {
        let fault =
            write(&client, &json!(choices), &json!(lease_namespace)).await.err().map(|failure| failure.to_string());
        if let Some(why) = fault.as_ref().filter(|_| fault != said) {
            tracing::warn!(why, "cannot publish the settings, so explain and status need --config and the other flags");
        }
        said = fault;
        tokio::time::sleep(CHECK_GAP).await;
    }
}

async fn write(client: &Client, spec: &Value, lease_namespace: &Value) -> Result<(), Failure> {
    let key = Key::cluster(MUSTER);
    let blank = || json!({"apiVersion": KIND.api_version(), "kind": KIND.name, "metadata": {"name": MUSTER}});
    let mut object = client.get(KIND, &key).await?.unwrap_or_else(blank);
    if object["spec"] != *spec || object["metadata"]["annotations"][LEASE_NAMESPACE] != *lease_namespace {
        object["spec"] = spec.clone();
        json_patch::merge(&mut object, &json!({"metadata": {"annotations": {LEASE_NAMESPACE: lease_namespace}}}));
        client.store(KIND, &key, &object).await?;
    }
    Ok(())
}
