//! Makes sure that neither Muster nor Kueue is at work.

use std::time::Duration;

use serde::Deserialize;

use super::Error;
use crate::api::Kind;
use crate::cluster::client::Client;
use crate::cluster::lease::LEASE;
use crate::cluster::rivals::Rivals;

/// No Muster takes a longer one.
const LONGEST_LEASE: Duration = Duration::from_secs(3600);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Kueue's configuration is named after its release, and its Lease can be renamed, but this entry is always there.
const KUEUES_WEBHOOK: &str = "vworkload.kb.io";

#[derive(Clone, Deserialize)]
struct Configuration {
    #[serde(default)]
    webhooks: Vec<Named>,
}

#[derive(Clone, Deserialize)]
struct Named {
    name: String,
}

/// An empty namespace stands for all. `guards` and `name` are those of the webhook's validating configuration.
///
/// It names Kueue only once it is sure that no Muster runs.
pub async fn ensure_absent(client: &Client, namespace: &str, guards: &'static Kind, name: &str) -> Result<(), Error> {
    // A leader whose permissions went first cannot give its lease up, so that is waited out.
    let mut rivals = Rivals::new(client.clone(), LONGEST_LEASE);
    let mut kueue = loop {
        let found = rivals.look(namespace).await.map_err(|failure| Error::Read(&LEASE, failure.to_string()))?;
        if let Some(muster) = found.iter().find(|rival| rival.is_alive && !rival.is_kueue()) {
            return Err(Error::Leader(muster.to_string()));
        }
        if found.iter().all(|rival| rival.is_alive) {
            break found.first().map(ToString::to_string);
        }
        tokio::time::sleep(LOOK_EVERY).await;
    };
    for listed in super::list_of::<Configuration>(client, guards).await? {
        let found = listed.into_object_of(guards).map_err(|why| Error::Read(guards, why))?;
        if *found.meta.name == *name {
            return Err(Error::Webhook);
        }
        if found.body.webhooks.iter().any(|webhook| webhook.name == KUEUES_WEBHOOK) {
            kueue.get_or_insert(format!("Kueue is still registered, by the {} {}", guards.name, found.meta.name));
        }
    }
    kueue.map(Error::Kueue).map_or(Ok(()), Err)
}
