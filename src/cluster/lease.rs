//! Leader election on one Lease. Every write to it is a compare-and-swap.
//!
//! No two clocks are ever compared. A standby takes over when it has itself seen the Lease unchanged for its
//! duration, and the holder counts that duration from before it sent its renewal, so the holder's ends first.
//! A Lease that does not exist is waited out too, since it may have been deleted under its holder.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::client::{Client, Failure, within};
use super::permit::{Permit, Validity};
use super::rivals::{LONGEST_DOUBT, Rival, Rivals};
use crate::api::Key;
use crate::api::builtin::kinds::LEASE;
use crate::api::keys::MUSTER;

/// How often a standby reads the Lease, and a leader tries a failed renewal again.
const POLL_GAP: Duration = Duration::from_millis(400);
/// Whatever the duration, so that a holder shows itself well within `LONGEST_DOUBT`.
const LONGEST_RENEWAL_GAP: Duration = Duration::from_secs(3);

pub struct Elector {
    client: Client,
    key: Key,
    identity: String,
    duration: Duration,
    /// The Lease as last read or written, if it exists.
    seen: Option<Lease>,
    /// When its holder's time is up, unless it changes first. `None` until it has been read.
    vacant_at: Option<Instant>,
    /// Whether its last try to take the Lease went unanswered, and so may have landed.
    may_have_taken: bool,
    /// `None` if it may not look for them.
    rivals: Option<Rivals>,
}

/// What came of one try at the Lease.
pub enum Election {
    Won(Permit),
    HeldBy(String),
    Missing,
    Rival(Rival),
}

impl Elector {
    pub fn new(client: Client, namespace: &str, host: &str, duration: Duration) -> Self {
        let (key, identity) = (Key::new(namespace, MUSTER), format!("{host}_{:016x}", fastrand::u64(..)));
        let rivals = Some(Rivals::new(client.clone(), LONGEST_DOUBT));
        Self { client, key, identity, duration, seen: None, vacant_at: None, may_have_taken: false, rivals }
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Takes the Lease if it is vacant. Otherwise it returns after a pause, and can be called again at once.
    pub async fn stand(&mut self) -> Result<Election, Failure> {
        let attempt = async {
            self.read().await?;
            let is_its_own = self.may_have_taken && self.holder() == Some(&self.identity);
            let is_vacant = is_its_own || self.vacant_at <= Some(Instant::now());
            // The first look is early, so that a dead rival's Lease has been waited out before this one falls vacant.
            if (is_vacant || self.rivals.as_ref().is_some_and(|rivals| !rivals.has_looked()))
                && let Some(rival) = self.rival().await?
            {
                return Ok::<_, Failure>(Election::Rival(rival));
            }
            if !is_vacant {
                return Ok(self.holder().map_or(Election::Missing, |holder| Election::HeldBy(holder.into())));
            }
            let permit = Permit::default();
            self.may_have_taken = true;
            permit.extend(self.write(true).await?);
            self.may_have_taken = false;
            Ok(Election::Won(permit))
        };
        let election = within(Duration::from_secs(5), attempt).await;
        if !matches!(election, Ok(Election::Won(_))) {
            sleep(POLL_GAP).await;
        }
        election
    }

    async fn rival(&mut self) -> Result<Option<Rival>, Failure> {
        let Some(rivals) = &mut self.rivals else { return Ok(None) };
        match rivals.installed(&self.key).await {
            Err(Failure::Refused(_, why)) => {
                tracing::warn!(why, "cannot tell whether Kueue or a Muster in another namespace runs");
                self.rivals = None;
                Ok(None)
            }
            found => found,
        }
    }

    /// Returns a rival that has begun to lead. Only one Muster is registered, so two never make way for each other.
    pub fn outranked(&self) -> impl Future<Output = Rival> + use<> {
        let (rivals, own) = (self.rivals.clone(), self.key.clone());
        async move {
            let Some(mut rivals) = rivals else { return std::future::pending().await };
            loop {
                sleep(LONGEST_RENEWAL_GAP).await;
                if let Ok(Some(rival @ Rival { is_alive: true, .. })) = rivals.installed(&own).await {
                    return rival;
                }
            }
        }
    }

    /// Keeps the permit valid, and returns why it no longer can.
    pub async fn keep(&mut self, permit: &Permit) -> String {
        let gap = LONGEST_RENEWAL_GAP.min(self.duration / 5);
        let mut valid = self.validity(self.vacant_at.expect("the Lease was won") - self.duration);
        let (mut next, mut in_doubt) = (valid.expires - self.duration + gap, false);
        let mut why = String::from("this process was held up");
        loop {
            sleep_until(next.min(valid.send_until)).await;
            let started = Instant::now();
            if permit.has_lapsed() {
                return format!("the Lease was not renewed in time: {why}");
            }
            // Giving up sooner would add a handshake and a read to the load of a server that is merely slow.
            match timeout_at(valid.send_until, self.renew(in_doubt)).await {
                // Whatever was cut off while it had lapsed is not worth sorting out.
                Ok(Ok(Some(_))) if permit.has_lapsed() => {}
                Ok(Ok(Some(renewed))) => {
                    permit.extend(renewed);
                    (valid, next, in_doubt) = (renewed, started + gap, false);
                }
                Ok(Ok(None)) => return format!("the Lease went to {:?}", self.holder().unwrap_or_default()),
                failed => {
                    why = failed.ok().and_then(Result::err).map_or("no answer".into(), |error| error.to_string());
                    tracing::warn!(why, "cannot renew the Lease");
                    (next, in_doubt) = (started + POLL_GAP.min(gap / 2), true);
                }
            }
        }
    }

    /// Lets a standby take over at once. No write of ours may be able to land any more.
    pub async fn release(&mut self) -> Result<(), Failure> {
        let attempt = async {
            self.read().await?;
            if self.holder() == Some(&self.identity) {
                self.write(false).await?;
            }
            Ok::<_, Failure>(())
        };
        within(Duration::from_secs(1), attempt).await
    }

    /// `None` if someone else has it. After a failure the last write may have landed, so it reads first.
    async fn renew(&mut self, in_doubt: bool) -> Result<Option<Validity>, Failure> {
        if in_doubt {
            self.read().await?;
            if self.seen.is_some() && self.holder() != Some(&self.identity) {
                return Ok(None);
            }
        }
        self.write(true).await.map(Some)
    }

    fn spec(&self) -> Option<&LeaseSpec> {
        self.seen.as_ref()?.spec.as_ref()
    }

    fn holder(&self) -> Option<&str> {
        self.spec()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }

    fn validity(&self, from: Instant) -> Validity {
        Validity { send_until: from + self.duration * 2 / 3, expires: from + self.duration }
    }

    async fn read(&mut self) -> Result<(), Failure> {
        let lease: Option<Lease> = self.client.get(LEASE, &self.key).await?;
        let version = |lease: &Option<Lease>| lease.as_ref().and_then(|lease| lease.metadata.resource_version.clone());
        if self.vacant_at.is_none() || version(&lease) != version(&self.seen) {
            // Deleting the Lease does not stop its holder, so what was known of it still counts.
            let before = self.holders_time().max(self.duration.min(LONGEST_DOUBT));
            self.seen = lease;
            self.vacant_at = Some(Instant::now() + if self.seen.is_some() { self.holders_time() } else { before });
        }
        Ok(())
    }

    fn holders_time(&self) -> Duration {
        let stated = self.spec().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        self.holder().map_or(Duration::ZERO, |_| stated.map_or(self.duration, Duration::from_secs))
    }

    async fn write(&mut self, hold: bool) -> Result<Validity, Failure> {
        let (started, now) = (Instant::now(), MicroTime(Timestamp::now()));
        let mut spec = self.spec().cloned().unwrap_or_default();
        if self.holder() != Some(&self.identity) {
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            spec.acquire_time = Some(now.clone());
        }
        spec.holder_identity = hold.then(|| self.identity.clone());
        spec.lease_duration_seconds = Some(self.duration.as_secs().try_into().unwrap_or(i32::MAX));
        spec.renew_time = Some(now);
        let mut lease = Lease { spec: Some(spec), ..self.seen.clone().unwrap_or_default() };
        lease.metadata.name = Some(MUSTER.into());
        let written = self.client.store(LEASE, &self.key, &json!(lease)).await?;
        lease.metadata.resource_version = written.map(|(_, version)| version.into());
        (self.seen, self.vacant_at) = (Some(lease), Some(started + self.duration));
        Ok(self.validity(started))
    }
}
