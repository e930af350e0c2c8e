//! Whether any leader is deciding, as far as the caller's rights show it.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use serde_json::Value;
use tokio::time::timeout;

use super::inquiry::{Question, ask};
use crate::api::builtin::kinds::LEASE;
use crate::api::keys::{LEASE_NAMESPACE, MUSTER};
use crate::api::meta::names::is_dns_label;
use crate::api::published_settings::PublishedSettings;
use crate::api::{Body, Key};
use crate::cluster::{Client, Failure};
use crate::engine::units::Time;
use crate::operator::Clock;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Says why none is. A Lease that looks fresh settles it, and otherwise the word of a replica counts for more.
pub async fn outage(client: &Client, namespace: &str) -> Option<String> {
    let stale = match timeout(TIMEOUT, staleness(client)).await.ok()? {
        Some(None) => return None,
        stale => stale.flatten(),
    };
    let why = match timeout(TIMEOUT, ask(client, namespace, &Question::default())).await {
        Ok(Ok(Some(answer))) => answer.outage?,
        Ok(Err(Failure::Unknown(_))) | Err(_) if stale.is_none() => {
            // A server that is in trouble itself says nothing about Muster.
            timeout(TIMEOUT, client.ping()).await.ok()?.ok()?;
            "the API server reaches no replica of Muster".into()
        }
        _ => stale?,
    };
    Some(format!("No leader is deciding, so no queued work starts: {why}"))
}

/// `None` if there is no election, or the Lease cannot be read.
async fn staleness(client: &Client) -> Option<Option<String>> {
    let published: Value = client.get(PublishedSettings::KIND, &Key::cluster(MUSTER)).await.ok()??;
    let namespace = published["metadata"]["annotations"][LEASE_NAMESPACE].as_str().filter(|it| is_dns_label(it))?;
    let key = Key::new(namespace, MUSTER);
    let spec = client.get::<Lease>(LEASE, &key).await.ok()?.and_then(|lease| lease.spec).unwrap_or_default();
    let Some(renewed) = spec.renew_time.filter(|_| spec.holder_identity.is_some_and(|it| !it.is_empty())) else {
        return Some(Some(format!("nobody holds the Lease {key}")));
    };
    let age = Clock::Wall.now().since(Time(renewed.0.as_millisecond())).as_secs();
    let has_expired = age > spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into();
    Some(has_expired.then(|| format!("the Lease {key} was last renewed {age} s ago")))
}
