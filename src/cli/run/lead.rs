//! Runs the operator while this replica leads.
//!
//! Each term has a thread and a runtime of its own. So a long turn of the operator holds up neither the lease nor
//! the webhook, and the end of a term drops every task, connection and cached object that belonged to it.

use std::io;
use std::time::Duration;

use futures::future::{FusedFuture, OptionFuture};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::health::Health;
use super::watchdog::Watchdog;
use crate::api::meta::Key;
use crate::cluster::client::{Client, ConnectError, Failure};
use crate::cluster::lease::{Candidate, Turn};
use crate::cluster::permit::Permit;
use crate::metrics::PROCESS;
use crate::operator;
use crate::state::settings::Settings;

/// How long a leader that is told to stop waits for its last writes. After that the Lease is left to expire.
const WIND_DOWN: Duration = Duration::from_secs(8);
const RELEASE_ATTEMPTS: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the Lease {0}: {1}; check --namespace, and the right to get, create and update leases there")]
    Lease(Key, Failure),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("the operator stopped: {0}")]
    Operator(#[from] io::Error),
    #[error(
        "the operator has been stuck for {0:?}, so this process makes way; if it was only busy, raise --lease-seconds"
    )]
    Stuck(Duration),
}

pub struct Replica {
    pub client: Client,
    pub settings: Settings,
    pub health: Health,
    /// How long one turn of the operator may take.
    pub longest_turn: Duration,
}

struct Term {
    permit: Permit,
    /// Dropping it ends the operator.
    _running: oneshot::Sender<()>,
    thread: JoinHandle<Result<(), Error>>,
}

impl Replica {
    /// Stands for election, if there is one, and leads in turn until `stop`.
    pub async fn serve(
        &self,
        mut candidate: Option<Candidate>,
        mut stop: impl FusedFuture + Unpin,
    ) -> Result<(), Error> {
        let mut is_first = true;
        loop {
            let election = OptionFuture::from(candidate.as_mut().map(|candidate| self.win(candidate, is_first)));
            let permit = tokio::select! {
                permit = election => permit.transpose()?.unwrap_or_default(),
                // After a lost term the Lease may still name us, and its writes may still land.
                _ = &mut stop => if is_first { break } else { return Ok(()) },
            };
            is_first = false;
            let watchdog = Watchdog::new(self.longest_turn);
            let mut term = self.begin(permit.clone(), watchdog.clone());
            let wind_down = async {
                (&mut stop).await;
                permit.close();
                tokio::time::timeout(WIND_DOWN, permit.settled()).await
            };
            let outranked = OptionFuture::from(candidate.as_ref().map(Candidate::outranked));
            let lost = OptionFuture::from(candidate.as_mut().map(|candidate| candidate.keep(&permit)));
            tokio::select! {
                ended = &mut term.thread => return ended.map_err(io::Error::other)?,
                Some(why) = lost => tracing::warn!(why, "no longer leading"),
                Some(rival) = outranked => tracing::warn!(why = %rival, "no longer leading"),
                () = watchdog.starved() => return Err(Error::Stuck(self.longest_turn)),
                settled = wind_down => match settled {
                    Ok(()) => break,
                    Err(_) => tracing::warn!("a write may still land, so the Lease is left to expire"),
                },
            }
            if stop.is_terminated() {
                return Ok(());
            }
            self.health.stand_by();
        }
        if let Some(candidate) = candidate.as_mut() {
            release(candidate).await;
        }
        Ok(())
    }

    async fn win(&self, candidate: &mut Candidate, mut is_first: bool) -> Result<Permit, Error> {
        let mut said = String::new();
        loop {
            let news = match candidate.stand().await {
                Ok(Turn::Won(permit)) => return Ok(permit),
                Ok(Turn::HeldBy(holder)) => {
                    self.health.stand_by();
                    is_first = false;
                    format!("the Lease is held by {holder}")
                }
                Ok(Turn::Missing) => "there is no Lease, so a leader that had one is waited out".into(),
                Ok(Turn::Rival(rival)) => {
                    if rival.is_alive {
                        self.health.stand_by();
                    }
                    rival.to_string()
                }
                Err(failure @ Failure::Refused(_)) if is_first => {
                    return Err(Error::Lease(candidate.key().clone(), failure));
                }
                Err(failure) => format!("cannot take the Lease: {failure}"),
            };
            if news != said {
                tracing::info!(lease = %candidate.key(), "standing by; {news}");
                said = news;
            }
        }
    }

    fn begin(&self, permit: Permit, watchdog: Watchdog) -> Term {
        tracing::info!("leading");
        PROCESS.leader.set(1);
        let (_running, ended) = oneshot::channel();
        let (client, settings, scraper, own) =
            (self.client.clone(), self.settings, self.health.scraper.clone(), permit.clone());
        let thread = tokio::task::spawn_blocking(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                tokio::select! {
                    () = operator::run(client.under(own)?, settings, operator::Clock::Wall, scraper) => {}
                    () = watchdog.feed() => {}
                    _ = ended => {}
                }
                Ok(())
            })
        });
        Term { permit, _running, thread }
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.permit.close();
        PROCESS.leader.set(0);
    }
}

async fn release(candidate: &mut Candidate) {
    for _ in 0..RELEASE_ATTEMPTS {
        match candidate.release().await {
            Ok(()) => return,
            Err(error) => tracing::warn!(%error, "cannot release the Lease"),
        }
    }
}
