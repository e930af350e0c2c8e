//! Makes sure that neither Muster nor Kueue is at work.

use std::time::Duration;

use super::error::Error;
use crate::api::builtin::kinds::{LEASE, VALIDATING_WEBHOOKS};
use crate::cluster::Client;
use crate::cluster::rivals::{Product, Rivals, registrations};

/// No Muster takes a longer one.
const LONGEST_LEASE: Duration = Duration::from_secs(3600);
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// An empty namespace stands for all. It names Kueue only once it is sure that no Muster runs.
pub async fn ensure_absent(client: &Client, namespace: &str) -> Result<(), Error> {
    // A leader whose permissions went first cannot give its lease up, so that is waited out.
    let mut rivals = Rivals::new(client.clone(), LONGEST_LEASE);
    let kueue = loop {
        let found = rivals.look(namespace).await.map_err(|failure| Error::Read(LEASE, failure.to_string()))?;
        if let Some(muster) = found.iter().find(|rival| rival.is_alive && rival.product == Product::Muster) {
            return Err(Error::Leader(muster.to_string()));
        }
        if found.iter().all(|rival| rival.is_alive) {
            break found.first().map(ToString::to_string);
        }
        tokio::time::sleep(LOOK_EVERY).await;
    };
    let registered =
        registrations(client).await.map_err(|failure| Error::Read(VALIDATING_WEBHOOKS, failure.to_string()))?;
    if registered.iter().any(|registration| registration.product == Product::Muster) {
        return Err(Error::Webhook);
    }
    let registered = registered
        .first()
        .map(|kueue| format!("Kueue is still registered, by the {} {}", VALIDATING_WEBHOOKS.name, kueue.name));
    kueue.or(registered).map(Error::Kueue).map_or(Ok(()), Err)
}
