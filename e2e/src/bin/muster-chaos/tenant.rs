//! Sees one piece of work through: submits it, does for it what its sort leaves to its tenant, and deletes it in the end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, PropagationPolicy};
use muster_e2e::{Change, View, kinds};
use serde_json::{Value, json};

use crate::{
    observer::Work,
    piece::{OUT_OF_TIME, Piece, REQUEUE, Sort, Trait, running_turn},
    stage::{CONFIG_MAP, CONTROLLER, TUNED},
    user::{User, insist},
};

const GLANCE: Duration = Duration::from_millis(60);
/// Work that has not changed is thought about only at every so many glances, for what has come due.
const IDLE_GLANCES: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Succeeded,
    /// A StatefulSet has run all its pods for a while.
    Served,
    DeletedEarly,
    /// Nobody makes a bare pod again after an eviction or the loss of its node.
    StoppedForGood,
    FailedAtItsLimit,
    HeldAtItsLimit,
}

pub struct Tenant<'a>(pub &'a User<'a>);

impl Tenant<'_> {
    pub fn see_through(&self, piece: &Piece) -> Result<End> {
        if piece.sort != Sort::Named {
            self.0.create(piece.kind(), piece.namespace, &piece.manifest())?;
        }
        let mut members = 0;
        self.add_members(piece, &Work::default(), &mut members)?;
        let (born, mut turn) = (Instant::now(), (0, Instant::now()));
        let (mut applied, mut to_pause) = (None, piece.special == Some(Trait::Paused));
        let (mut to_restart, mut to_requeue) = (piece.restarts_on_loss, piece.special == Some(Trait::Requeued));
        let mut sizes =
            if piece.special == Some(Trait::Elastic) { vec![(piece.pods, 1), (1, piece.pods)] } else { Vec::new() };
        let end = self.watch(piece, |work| {
            if piece.deletion.as_ref().is_some_and(|(after, _)| born.elapsed() > *after) {
                return Ok(Some(End::DeletedEarly));
            }
            if let Some(end) = outcome(piece, work)? {
                return Ok(Some(end));
            }
            if turn.0 != work.turns {
                turn = (work.turns, Instant::now());
            }
            let running = work.pods().filter(|pod| pod.phase() == "Running" && !pod.is_terminating()).count() as u32;
            if piece.sort == Sort::Stateful
                && running == piece.pods
                && Some(turn.1.elapsed().as_secs_f64()) > piece.run_seconds
            {
                return Ok(Some(End::Served));
            }
            if let Some((_, next)) = sizes.pop_if(|(now, _)| running == *now) {
                let patch = json!({"metadata": {"name": piece.name}, "spec": {"parallelism": next}});
                self.0.patch(kinds::JOB, piece.namespace, &patch).context("cannot resize it")?;
            }
            let stage = (work.turns, work.live() > 0);
            if piece.is_synced && applied.replace(stage) != Some(stage) {
                self.0.patch(kinds::JOB, piece.namespace, &piece.manifest()).context("cannot apply it again")?;
            }
            self.add_members(piece, work, &mut members)?;
            let Some(workload) = &work.workload else { return Ok(None) };
            to_pause |= work.pods().any(|pod| pod.shows("DisruptionTarget=True")) && std::mem::take(&mut to_restart);
            if workload.at("/spec/active") == false && !workload.has_admission() {
                match piece.special {
                    Some(Trait::Endless) => {
                        ensure!(workload.shows(OUT_OF_TIME), "it is deactivated, and not for its limit")
                    }
                    _ => self.set_active(workload, true)?,
                }
            } else if (work.live() > 0 || piece.sort == Sort::Plain) && work.has_started() && to_pause {
                to_pause = false;
                self.set_active(workload, false)?;
            } else if work.live() > 0 && work.has_started() && std::mem::take(&mut to_requeue) {
                let patch = json!({"metadata": {"name": piece.name, "annotations": {REQUEUE: running_turn(workload)}}});
                self.0.patch(piece.kind(), piece.namespace, &patch).context("cannot requeue it")?;
            } else if piece.sort == Sort::Plain {
                self.run_plain(piece, workload, turn.1.elapsed())?;
            }
            Ok(None)
        })?;
        self.withdraw(piece, members)?;
        Ok(end)
    }

    /// Deletes it, and the members that were created for it.
    pub fn withdraw(&self, piece: &Piece, members: usize) -> Result<()> {
        self.0.books().withdraw(&piece.name);
        let how = piece.deletion.as_ref().map_or(PropagationPolicy::Background, |(_, how)| how.clone());
        let params = DeleteParams { propagation_policy: Some(how.clone()), ..DeleteParams::default() };
        if piece.sort != Sort::Named {
            self.0.delete(piece.kind(), piece.namespace, &piece.name, &params)?;
        }
        for number in 0..members {
            self.0.delete(kinds::POD, piece.namespace, &piece.member_name(number), &params)?;
        }
        match (piece.sort, how) {
            (Sort::Named, _) => self.end_named_group(piece, members),
            (_, PropagationPolicy::Orphan) => self.bury_orphans(piece),
            _ => Ok(()),
        }
    }

    /// The Workload of an evicted group waits for new pods, until it is deleted too.
    fn end_named_group(&self, piece: &Piece, members: usize) -> Result<()> {
        self.watch(piece, |work| {
            let is_empty = work.made >= members && work.pods().next().is_none();
            let waits = |it: &&Change| it.shows("Evicted=True") || it.shows("WaitingForReplacementPods=True");
            if let Some(workload) = work.workload.as_ref().filter(|it| is_empty && waits(it) && !it.is_terminating()) {
                self.0.delete(kinds::WORKLOAD, piece.namespace, workload.name(), &DeleteParams::default())?;
            }
            Ok((is_empty && work.workload.is_none()).then_some(()))
        })
    }

    /// Waits without a limit, since work may queue for long. The run notices when nothing moves.
    fn watch<T>(&self, piece: &Piece, mut probe: impl FnMut(&Work) -> Result<Option<T>>) -> Result<T> {
        let (mut known, mut glances) = (0, 0);
        loop {
            glances += 1;
            let is_due = |work: &&Work| {
                std::mem::replace(&mut known, work.revision) != work.revision || glances % IDLE_GLANCES == 0
            };
            let work = self.0.books().work(&piece.name).filter(is_due).cloned();
            if let Some(found) = work.as_ref().map(&mut probe).transpose()?.flatten() {
                return Ok(found);
            }
            self.0.pause(GLANCE)?;
        }
    }

    /// Creates pods until enough are alive or have succeeded, as soon as all earlier ones show in the books.
    fn add_members(&self, piece: &Piece, work: &Work, created: &mut usize) -> Result<()> {
        let is_lost =
            |pod: &Change| pod.is_terminating() || pod.phase() == "Failed" || pod.shows("TerminationTarget=True");
        let sound = work.pods().filter(|pod| !is_lost(pod)).count();
        if !piece.sort.has_members() || work.made < *created || sound >= piece.pods as usize {
            return Ok(());
        }
        let mut controller =
            json!({"apiVersion": "v1", "kind": CONFIG_MAP.name, "name": CONTROLLER, "controller": true});
        insist(|| {
            let object = self.0.client.of(CONFIG_MAP, piece.namespace).get(CONTROLLER)?.context("it is not found")?;
            controller["uid"] = object.uid().into();
            Ok(())
        })?;
        for _ in sound..piece.pods as usize {
            self.0.create(kinds::POD, piece.namespace, &piece.member(*created, &controller))?;
            *created += 1;
        }
        Ok(())
    }

    fn set_active(&self, workload: &Change, active: bool) -> Result<()> {
        let patch = json!({"metadata": {"name": workload.name()}, "spec": {"active": active}});
        self.0.patch(kinds::WORKLOAD, workload.text("/metadata/namespace"), &patch)
    }

    /// Finishes it once it has been admitted for its run time, or lets go after an eviction and its grace period.
    fn run_plain(&self, piece: &Piece, workload: &Change, so_for: Duration) -> Result<()> {
        let (mut status, due, [kind, holds, reason]) = if workload.shows("Evicted=True") {
            (json!({"admission": null}), piece.grace_seconds as f64 / 2.0, ["QuotaReserved", "False", "Pending"])
        } else {
            let run_seconds = piece.run_seconds.filter(|_| workload.shows("Admitted=True"));
            (json!({}), run_seconds.unwrap_or(f64::MAX), ["Finished", "True", "Succeeded"])
        };
        if !workload.has_admission() || workload.shows("Finished=True") || so_for.as_secs_f64() < due {
            return Ok(());
        }
        let set = json!({
            "type": kind, "status": holds, "reason": reason, "message": "Set by its runner",
            "lastTransitionTime": Timestamp::now().to_string(),
        });
        let others = workload.items("/status/conditions").iter().filter(|other| other["type"] != kind);
        status["conditions"] = others.chain([&set]).cloned().collect::<Value>();
        let workloads = self.0.client.of(kinds::WORKLOAD, piece.namespace);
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
                work.owner.is_none() && work.live() == 0 && work.workload.iter().all(|it| it.shows("Finished=True"));
            Ok(over.then(|| work.objects().cloned().collect::<Vec<_>>()))
        })?;
        left.iter().try_for_each(|it| self.0.delete(it.kind, piece.namespace, it.name(), &DeleteParams::background()))
    }
}

fn outcome(piece: &Piece, work: &Work) -> Result<Option<End>> {
    if let Some(workload) = work.workload.as_ref().filter(|workload| workload.shows(OUT_OF_TIME)) {
        return Ok(match TUNED.contains(&piece.namespace) {
            true => workload.shows("Finished=True/Failed").then_some(End::FailedAtItsLimit),
            false => (!workload.has_admission()).then_some(End::HeldAtItsLimit),
        });
    }
    let reported = work.workload.as_ref().is_some_and(|workload| workload.shows("Finished=True/Succeeded"));
    let own = match piece.sort {
        Sort::Named => return Ok(reported.then_some(End::Succeeded)),
        Sort::Plain => work.workload.as_ref(),
        Sort::Pod => work.pods().next(),
        Sort::Job | Sort::Gang | Sort::Gathered | Sort::Stateful | Sort::Bystander => work.owner.as_ref(),
    };
    let failed = |own: &Change| own.phase() == "Failed" || own.shows("Failed=True");
    let Some(own) = own.filter(|own| !failed(own) && !own.is_terminating()) else {
        // The observer has judged the cause.
        if piece.sort == Sort::Pod {
            return Ok(Some(End::StoppedForGood));
        }
        bail!("it has failed, or was deleted by someone else");
    };
    let succeeded = piece.sort == Sort::Plain || own.phase() == "Succeeded" || own.shows("Complete=True");
    Ok((succeeded && (reported || piece.sort == Sort::Bystander)).then_some(End::Succeeded))
}
