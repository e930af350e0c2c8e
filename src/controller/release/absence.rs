//! Makes sure that no Muster is at work.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::LeaseSpec;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::Instant;

use super::Error;
use crate::api::meta::{Key, Object};
use crate::api::{Body, Kind};
use crate::cluster::client::Client;
use crate::cluster::lease;

/// No Muster takes a longer one, so it is not waited out.
const LONGEST_LEASE: Duration = Duration::from_secs(3600);
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
struct Lease {
    #[serde(default)]
    spec: LeaseSpec,
}

impl Body for Lease {
    const KIND: &'static Kind = &lease::LEASE;
}

/// An empty namespace stands for all. `guards` and `name` are those of the webhook's validating configuration.
pub async fn ensure_absent(client: &Client, namespace: &str, guards: &'static Kind, name: &str) -> Result<(), Error> {
    // A leader whose permissions went first cannot give its lease up. No clock but this one is
    // trusted, so a held lease is watched for its whole duration.
    let (first, since) = (held_leases(client, namespace).await?, Instant::now());
    loop {
        let mut may_lead = false;
        for Object { meta, body: Lease { spec }, .. } in held_leases(client, namespace).await? {
            let duration = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
            let renewed = first.iter().all(|old| old.meta.resource_version != meta.resource_version);
            if renewed || duration > LONGEST_LEASE {
                return Err(Error::Leader(spec.holder_identity.unwrap_or_default(), meta.key()));
            }
            may_lead |= since.elapsed() < duration + LOOK_EVERY;
        }
        if !may_lead {
            break;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    match client.get::<IgnoredAny>(guards, &Key::cluster(name)).await {
        Ok(None) => Ok(()),
        Ok(Some(_)) => Err(Error::Webhook),
        Err(failure) => Err(Error::Read(guards, failure.to_string())),
    }
}

async fn held_leases(client: &Client, namespace: &str) -> Result<Vec<Object<Lease>>, Error> {
    let listed = client.list::<Lease>(namespace, "").await;
    let mut leases = listed.map_err(|failure| Error::Read(Lease::KIND, failure.to_string()))?;
    let is_held = |lease: &Lease| lease.spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
    leases.retain(|lease| *lease.meta.name == *lease::NAME && is_held(&lease.body));
    Ok(leases)
}
