//! Others that hand out the same quota under a Lease of their own: Kueue, or a Muster in another namespace.
//!
//! As in the election, no clock but this one is trusted: a holder counts until its Lease was seen unchanged for long enough.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;

use super::client::{Client, Failure};
use super::lease::{LEASE, NAME};
use crate::api::meta::Key;

/// The name of Kueue's Lease, unless its configuration gives another.
const KUEUES: &str = "c1f6bfd2.kueue.x-k8s.io";

#[derive(Clone)]
pub struct Rivals {
    client: Client,
    /// The longest that a Lease which does not change is waited out.
    patience: Duration,
    /// The held Leases at the last look.
    seen: Option<HashMap<Key, Rival>>,
}

#[derive(Clone, Debug)]
pub struct Rival {
    pub lease: Key,
    holder: String,
    /// Whether it was seen to take or renew the Lease, and so is not merely one that died with it.
    pub is_alive: bool,
    version: Option<String>,
    until: Instant,
}

impl Rival {
    pub fn is_kueue(&self) -> bool {
        *self.lease.name == *KUEUES
    }
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let product = if self.is_kueue() { "Kueue" } else { "Muster" };
        write!(f, "{product}'s {} still leads, by the Lease {}", self.holder, self.lease)
    }
}

impl Rivals {
    pub fn new(client: Client, patience: Duration) -> Self {
        Self { client, patience, seen: None }
    }

    pub fn has_looked(&self) -> bool {
        self.seen.is_some()
    }

    /// Those who may lead now. Muster's Leases are looked for in `namespace`, or in all if that is empty.
    pub async fn look(&mut self, namespace: &str) -> Result<Vec<Rival>, Failure> {
        let musters = self.client.list_named::<Lease>(&LEASE, namespace, NAME);
        let (musters, kueues) = tokio::try_join!(musters, self.client.list_named(&LEASE, "", KUEUES))?;
        let (now, before) = (Instant::now(), self.seen.as_ref());
        let rival = |Lease { metadata, spec }: Lease| {
            let (lease, version) = (Key::new(&metadata.namespace?, &metadata.name?), metadata.resource_version);
            let spec = spec?;
            let holder = spec.holder_identity.filter(|holder| !holder.is_empty())?;
            let duration = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
            let unchanged = before.and_then(|all| all.get(&lease)).filter(|old| old.version == version);
            let (is_alive, until) = (before.is_some(), now + duration.min(self.patience));
            Some((lease.clone(), unchanged.cloned().unwrap_or(Rival { lease, holder, is_alive, version, until })))
        };
        let held: HashMap<_, _> = musters.into_iter().chain(kueues).filter_map(rival).collect();
        let mut rivals = Vec::from_iter(self.seen.insert(held).values().filter(|rival| now < rival.until).cloned());
        rivals.sort_by(|a, b| a.lease.cmp(&b.lease));
        Ok(rivals)
    }
}
