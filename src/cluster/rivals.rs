//! Others that hand out the same quota under a Lease of their own: Kueue, or a Muster in another namespace.
//!
//! As in the election, no clock but this one is trusted: a holder counts until its Lease was seen unchanged for long enough.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::client::{Client, Failure};
use crate::api::Key;
use crate::api::builtin::kinds::{LEASE, VALIDATING_WEBHOOKS};
use crate::api::keys::MUSTER;

/// The longest wait for a holder that was never seen to be alive. It is the default duration, so that a longer one
/// does not hold up a first start.
pub(super) const LONGEST_DOUBT: Duration = Duration::from_secs(15);
/// Unless its configuration gives another name.
const KUEUES_LEASE: &str = "c1f6bfd2.kueue.x-k8s.io";
/// Kueue's registration is named after its release, but always has this entry.
const KUEUES_WEBHOOK: &str = "vworkload.kb.io";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Product {
    Muster,
    Kueue,
}

#[derive(Clone)]
pub struct Rivals {
    client: Client,
    /// The longest that a Muster's Lease which does not change is waited out.
    timeout: Duration,
    /// The held Leases at the last look.
    seen: Option<HashMap<Key, Rival>>,
}

#[derive(Clone, Debug)]
pub struct Rival {
    pub product: Product,
    /// Whether it was seen to take or renew the Lease, and so is not merely one that died with it.
    pub is_alive: bool,
    lease: Key,
    holder: String,
    version: String,
    until: Instant,
}

/// The webhook of Muster or Kueue.
pub struct Registration {
    pub product: Product,
    pub name: String,
    /// Those of its Services.
    pub namespaces: Vec<String>,
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}'s {} still leads, by the Lease {}", self.product, self.holder, self.lease)
    }
}

impl Rivals {
    pub fn new(client: Client, timeout: Duration) -> Self {
        Self { client, timeout, seen: None }
    }

    pub fn has_looked(&self) -> bool {
        self.seen.is_some()
    }

    /// Those who may lead now. Muster's Leases are looked for in `namespace`, or in all if that is empty.
    pub async fn look(&mut self, namespace: &str) -> Result<Vec<Rival>, Failure> {
        let named = |namespace, name| self.client.list_whole(LEASE, namespace, Some(name));
        let (musters, kueues) = tokio::try_join!(named(namespace, MUSTER), named("", KUEUES_LEASE))?;
        let (now, before) = (Instant::now(), self.seen.as_ref());
        let rival = |product, timeout: Duration, found: Value| {
            let (lease, spec) = (Key::deserialize(&found["metadata"]).ok()?, &found["spec"]);
            let version = found["metadata"]["resourceVersion"].as_str()?.to_owned();
            let holder = spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty())?.into();
            let until = now + timeout.min(Duration::from_secs(spec["leaseDurationSeconds"].as_u64()?));
            let unchanged = before.and_then(|all| all.get(&lease)).filter(|old| old.version == version).cloned();
            let is_alive = before.is_some();
            Some((lease.clone(), unchanged.unwrap_or(Rival { product, is_alive, lease, holder, version, until })))
        };
        let musters = musters.into_iter().filter_map(|found| rival(Product::Muster, self.timeout, found));
        let held = musters.chain(kueues.into_iter().filter_map(|found| rival(Product::Kueue, LONGEST_DOUBT, found)));
        let held = held.collect();
        let mut rivals = Vec::from_iter(self.seen.insert(held).values().filter(|rival| now < rival.until).cloned());
        rivals.sort_by(|a, b| a.lease.cmp(&b.lease));
        Ok(rivals)
    }

    /// One that may lead now, in the namespace that its webhook is served from. Any tenant can write a Lease of
    /// any name, so only that registration, which none can write, makes it count.
    pub async fn installed(&mut self, own: &Key) -> Result<Option<Rival>, Failure> {
        let mut rivals = self.look("").await?;
        rivals.retain(|rival| rival.lease != *own);
        if rivals.is_empty() {
            return Ok(None);
        }
        let registered = registrations(&self.client).await?;
        Ok(rivals.into_iter().find(|rival| {
            let own = registered.iter().filter(|registration| registration.product == rival.product);
            own.flat_map(|registration| &registration.namespaces).any(|namespace| **namespace == *rival.lease.namespace)
        }))
    }
}

pub async fn registrations(client: &Client) -> Result<Vec<Registration>, Failure> {
    let read = |found: Value| {
        let (name, webhooks) =
            (found["metadata"]["name"].as_str()?, || found["webhooks"].as_array().into_iter().flatten());
        let product = match name {
            MUSTER => Product::Muster,
            _ => webhooks().any(|webhook| webhook["name"] == KUEUES_WEBHOOK).then_some(Product::Kueue)?,
        };
        let namespaces = webhooks().filter_map(|webhook| webhook["clientConfig"]["service"]["namespace"].as_str());
        Some(Registration { product, name: name.into(), namespaces: namespaces.map(Into::into).collect() })
    };
    Ok(client.list_whole(VALIDATING_WEBHOOKS, "", None).await?.into_iter().filter_map(read).collect())
}
