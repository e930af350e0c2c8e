//! Runs the operator while this replica leads.
//!
//! Each term has a thread and a runtime of its own. So a long turn of the operator holds up neither the lease nor
//! the webhook, and the end of a term drops every task, connection and cached object that belonged to it.

use std::time::Duration;

use futures::future::{FusedFuture, OptionFuture};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::health::Health;
use super::publish;
use super::watchdog::{LEASES, Watchdog};
use crate::cli::process::{self, Result};
use crate::cluster::lease::{Election, Elector};
use crate::cluster::permit::Permit;
use crate::cluster::{Client, Failure};
use crate::metrics::PROCESS;
use crate::operator;
use crate::settings::Settings;
use crate::settings::choices::Choices;

/// How long a leader that is told to stop waits for its last writes. After that the Lease is left to expire.
const WIND_DOWN: Duration = Duration::from_secs(8);
const RELEASE_ATTEMPTS: usize = 3;

pub struct Replica {
    pub client: Client,
    pub settings: Settings,
    /// What those were made from.
    pub choices: Choices,
    pub health: Health,
    pub lease: Duration,
    /// `None` without an election.
    pub lease_namespace: Option<String>,
}

struct Term {
    permit: Permit,
    watchdog: Watchdog,
    /// Dropping it ends the operator.
    _running: oneshot::Sender<()>,
    thread: JoinHandle<Result>,
}

impl Replica {
    /// Stands for election, if there is one, and leads in turn until `stop`.
    pub async fn serve(&self, mut elector: Option<Elector>, mut stop: impl FusedFuture + Unpin) -> Result {
        let mut is_first = true;
        let outcome = loop {
            let election = OptionFuture::from(elector.as_mut().map(|elector| self.win(elector, is_first)));
            let permit = tokio::select! {
                permit = election => permit.transpose()?.unwrap_or_default(),
                // After a lost term the Lease may still name us, and its writes may still land.
                _ = &mut stop => if is_first { break Ok(()) } else { return Ok(()) },
            };
            is_first = false;
            let mut term = self.begin(permit.clone());
            let wind_down = async {
                (&mut stop).await;
                permit.close();
                tokio::time::timeout(WIND_DOWN, permit.settled()).await
            };
            let outranked = OptionFuture::from(elector.as_ref().map(Elector::outranked));
            let lost = OptionFuture::from(elector.as_mut().map(|elector| elector.keep(&permit)));
            tokio::select! {
                ended = &mut term.thread => return ended.map_err(|error| format!("the operator stopped: {error}"))?,
                Some(why) = lost => tracing::warn!(why, "no longer leading"),
                Some(rival) = outranked => tracing::warn!(why = %rival, "no longer leading"),
                () = self.health.watchdog.starved(self.lease) => {
                    permit.revoke().await;
                    break Err(format!(
                        "the operator has been stuck for {:?}, so this process makes way; if it was only busy, raise --lease-seconds",
                        self.lease * LEASES
                    ).into());
                }
                settled = wind_down => match settled {
                    Ok(()) => break Ok(()),
                    // Its writes will never be answered, but they can be waited out.
                    Err(_) if self.health.watchdog.is_stuck() => {
                        permit.revoke().await;
                        break Ok(());
                    }
                    Err(_) => tracing::warn!("a write may still land, so the Lease is left to expire"),
                },
            }
            if stop.is_terminated() {
                return Ok(());
            }
            if self.health.watchdog.is_stuck() {
                return Err("the operator is stuck, so this process cannot stand by".into());
            }
            self.health.stand_by();
        };
        let Some(elector) = &mut elector else { return outcome };
        for _ in 0..RELEASE_ATTEMPTS {
            let Err(error) = elector.release().await else { break };
            tracing::warn!(%error, "cannot release the Lease");
        }
        outcome
    }

    async fn win(&self, elector: &mut Elector, mut is_first: bool) -> Result<Permit> {
        let mut said = String::new();
        loop {
            let election = elector.stand().await;
            let has_leader = matches!(election, Ok(Election::HeldBy(_)));
            let news = match election {
                Ok(Election::Won(permit)) => return Ok(permit),
                Ok(Election::HeldBy(holder)) => {
                    self.health.stand_by();
                    is_first = false;
                    format!("the Lease is held by {holder}")
                }
                Ok(Election::Missing) => "there is no Lease, so a leader that had one is waited out".into(),
                Ok(Election::Rival(rival)) => {
                    if rival.is_alive {
                        self.health.stand_by();
                    }
                    rival.to_string()
                }
                Err(failure @ Failure::Refused(..)) if is_first => {
                    let remedy = "check --namespace, and the right to get, create and update leases there";
                    return Err(format!("cannot use the Lease {}: {failure}; {remedy}", elector.key()).into());
                }
                Err(failure) => format!("cannot take the Lease: {failure}"),
            };
            self.health.vacancy.send_replace((!has_leader).then(|| news.clone()));
            if news != said {
                tracing::info!(lease = %elector.key(), "standing by; {news}");
                said = news;
            }
        }
    }

    fn begin(&self, permit: Permit) -> Term {
        tracing::info!("leading");
        PROCESS.leader.set(1);
        self.health.vacancy.send_replace(Some("the leader is still reading the cluster".into()));
        let lease_namespace = self.lease_namespace.clone();
        let (_running, ended) = oneshot::channel();
        let (client, settings, scraper, own) =
            (self.client.clone(), self.settings, self.health.scraper.clone(), permit.clone());
        let (watchdog, lease, choices) = (self.health.watchdog.clone(), self.lease, self.choices.clone());
        let thread = tokio::task::spawn_blocking(move || {
            process::block_on_batches(async {
                let client = client.under(own)?;
                tokio::select! {
                    () = operator::run(client.clone(), settings, operator::Clock::Wall, scraper) => {}
                    () = publish::keep(client, choices, lease_namespace) => {}
                    () = watchdog.feed(lease) => {}
                    _ = ended => {}
                }
                Ok(())
            })
        });
        Term { permit, watchdog: self.health.watchdog.clone(), _running, thread }
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.permit.close();
        self.watchdog.reset();
        PROCESS.leader.set(0);
    }
}
