//! Sees one piece of work through: submits it, runs it if it is a plain Workload, and deletes it in the end.
//!
//! It talks to the API server directly, and learns how its work stands from the observer's books.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, PropagationPolicy};
use muster_e2e::{Change, Client, View, kinds, kinds::Kind, wait};
use serde_json::{Value, json};

use crate::{
    observer::{Observer, Work},
    piece::{Piece, Sort},
};

const GLANCE: Duration = Duration::from_millis(60);
/// Work that has not changed is thought about only at every so many glances, for what has come due.
const IDLE_GLANCES: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Succeeded,
    DeletedEarly,
    /// A bare pod can only be preempted by deleting it.
    PreemptedForGood,
}

pub struct Tenant<'a> {
    pub client: &'a Client,
    pub observer: &'a Mutex<Observer>,
    /// Set when the run has failed.
    pub stopped: &'a AtomicBool,
}

impl Tenant<'_> {
    pub fn see_through(&self, piece: &Piece) -> Result<End> {
        self.submit(piece, &piece.manifest())?;
        let (born, mut turn) = (Instant::now(), (0, Instant::now()));
        let end = self.watch(piece, |work| {
            if piece.deletion.as_ref().is_some_and(|(after, _)| born.elapsed() > *after) {
                return Ok(Some(End::DeletedEarly));
            }
            if let Some(workload) = work.workload.as_ref().filter(|_| piece.sort == Sort::Plain) {
                if turn.0 != work.turns {
                    turn = (work.turns, Instant::now());
                }
                self.run_plain(piece, workload, turn.1.elapsed())?;
            }
            outcome(piece, work)
        })?;
        let how = piece.deletion.as_ref().map_or(PropagationPolicy::Background, |(_, how)| how.clone());
        self.delete(piece, piece.kind(), &piece.name, how.clone())?;
        if how == PropagationPolicy::Orphan {
            self.bury_orphans(piece)?;
        }
        Ok(end)
    }

    pub fn submit(&self, piece: &Piece, manifest: &Value) -> Result<()> {
        // A 409 is the answer to a second try, when the first one landed.
        insist(|| self.client.of(piece.kind(), piece.namespace).create(manifest.clone()))
    }

    pub fn delete(&self, piece: &Piece, kind: Kind, name: &str, how: PropagationPolicy) -> Result<()> {
        let params = DeleteParams { propagation_policy: Some(how), ..DeleteParams::default() };
        insist(|| self.client.of(kind, piece.namespace).delete(name, &params))
    }

    /// Waits without a limit, since work may queue for long. The run notices when nothing moves.
    pub fn watch<T>(&self, piece: &Piece, mut probe: impl FnMut(&Work) -> Result<Option<T>>) -> Result<T> {
        let (mut known, mut glances) = (0, 0);
        loop {
            ensure!(!self.stopped.load(Ordering::Relaxed), "the run has stopped");
            glances += 1;
            let is_due = |work: &&Work| {
                std::mem::replace(&mut known, work.revision) != work.revision || glances % IDLE_GLANCES == 0
            };
            let work = self.observer.lock().unwrap().work(&piece.name).filter(is_due).cloned();
            if let Some(found) = work.as_ref().map(&mut probe).transpose()?.flatten() {
                return Ok(found);
            }
            thread::sleep(GLANCE);
        }
    }

    /// Finishes it once it has been admitted for its run time, or lets go after an eviction and its grace period.
    fn run_plain(&self, piece: &Piece, workload: &Change, so_for: Duration) -> Result<()> {
        let (mut status, due, [kind, holds, reason]) = if workload.shows("Evicted=True") {
            (json!({"admission": null}), piece.grace_seconds as f64 / 2.0, ["QuotaReserved", "False", "Pending"])
        } else {
            (json!({}), piece.run_seconds.unwrap_or(f64::MAX), ["Finished", "True", "Succeeded"])
        };
        if !workload.has_admission() || workload.shows("Finished=True") || so_for.as_secs_f64() < due {
            return Ok(());
        }
        let set = json!({
            "type": kind, "status": holds, "reason": reason, "message": "Set by its runner",
            "lastTransitionTime": Timestamp::now().to_string(),
        });
        let others = workload.items("/status/conditions").iter().filter(|other| other["type"] != kind);
        status["conditions"] = others.chain([&set]).cloned().collect();
        let workloads = self.client.of(kinds::WORKLOAD, piece.namespace);
        insist(|| workloads.patch_status_of(workload, status.clone()))?;
        // It has either landed or met a later version, and there is nothing to do until that shows.
        self.watch(piece, |work| {
            Ok((work.workload.as_ref().map(View::revision) != Some(workload.revision())).then_some(()))
        })
    }

    /// What a Job has orphaned runs to its end, and then nobody but the tenant deletes it.
    fn bury_orphans(&self, piece: &Piece) -> Result<()> {
        let left = self.watch(piece, |work| {
            let over =
                work.owner.is_none() && work.live == 0 && work.workload.iter().all(|it| it.shows("Finished=True"));
            Ok(over.then(|| work.objects().cloned().collect::<Vec<_>>()))
        })?;
        left.iter().try_for_each(|object| self.delete(piece, object.kind, object.name(), PropagationPolicy::Background))
    }
}

fn outcome(piece: &Piece, work: &Work) -> Result<Option<End>> {
    let own = match piece.sort {
        Sort::Plain => work.workload.as_ref(),
        Sort::Pod => work.pods.values().next(),
        Sort::Job | Sort::Gang | Sort::Bystander => work.owner.as_ref(),
    };
    let failed = |own: &Change| own.phase() == "Failed" || own.shows("Failed=True");
    let Some(own) = own.filter(|own| !failed(own) && !own.is_terminating()) else {
        if piece.sort == Sort::Pod && work.was_preempted {
            return Ok(Some(End::PreemptedForGood));
        }
        bail!("it has failed, or was deleted by someone else");
    };
    let reported = work.workload.as_ref().is_some_and(|workload| workload.shows("Finished=True/Succeeded"));
    let succeeded = piece.sort == Sort::Plain || own.phase() == "Succeeded" || own.shows("Complete=True");
    Ok((succeeded && (reported || piece.sort == Sort::Bystander)).then_some(End::Succeeded))
}

/// Repeats a write while the API server or the webhook is away. A 404 or a 409 means that it is done or moot.
fn insist<T>(mut write: impl FnMut() -> Result<T>) -> Result<()> {
    wait::until("a tenant's write is answered", || {
        let Err(error) = write() else { return Ok(Some(())) };
        match error.downcast_ref() {
            // A server that is starting knows no custom kinds yet, and its 404 names no object.
            Some(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(status.details.as_ref().map(drop)),
            Some(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => Err(error),
            _ => Ok(None),
        }
    })
}
