//! One case, played on both sides in lock step.

mod files;
mod pods;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::Instant,
};

use anyhow::{Result, bail, ensure};
use kube::api::DeleteParams;
use muster_e2e::{Change, View, WORK, kinds, kubelet, wait};
use serde_json::{Value, json};

use crate::{
    case::{Case, one_of, size},
    likeness::{differences, ending, likeness},
    rest::unrest,
    side::{Member, Side},
    stage::{PLAIN, QUEUED, Stage},
    step::{Situation, Step, Way},
};

pub struct Trial<'s> {
    stage: &'s Stage,
    case: Case,
    /// The Job as its user has it now, but for the queue label.
    file: Value,
    plain: Side,
    queued: Side,
    /// By name. The rival has that of the case.
    workloads: BTreeMap<String, Change>,
    is_preempted: bool,
    /// Whether the unqueued Job is to be suspended.
    is_held: bool,
    is_node_dead: bool,
    changes: Receiver<Change>,
    /// The revision of the last change that has arrived, and of the trial's own last write.
    seen: u64,
    written: u64,
    /// The UIDs of the pods that the Job controller stopped and that have been told to exit.
    dismissed: BTreeSet<String>,
    steps: Vec<Step>,
    story: Vec<String>,
}

impl<'s> Trial<'s> {
    pub fn prepare(stage: &'s Stage, case: Case) -> Result<Self> {
        let metadata = json!({"name": case.name, "labels": {WORK: case.name}});
        Ok(Self {
            stage,
            file: json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": case.spec}),
            plain: Side::new(PLAIN),
            queued: Side::new(QUEUED),
            workloads: BTreeMap::new(),
            is_preempted: false,
            is_held: false,
            is_node_dead: false,
            changes: stage.open(&case)?,
            seen: 0,
            written: 0,
            dismissed: BTreeSet::new(),
            steps: Vec::new(),
            story: Vec::new(),
            case,
        })
    }

    /// Returns how both ended, or how they came to differ.
    pub fn run(&mut self) -> Result<String> {
        if size(&self.case.spec) > 0 && self.case.rng.u8(..5) == 0 {
            self.story.push("The queue is full at first".into());
            self.send_rival()?;
            self.until(|trial| trial.rival_waits().into_iter().collect())?;
        }
        let applies = self.case.rng.bool() || self.case.only_applies;
        self.submit(applies)?;
        self.meet()?;

        let mut rng = self.case.rng.fork();
        for _ in 0..one_of(&mut rng, [3, 5, 7, 9]) {
            if !self.plain.is_over() {
                self.take(self.situation().choose(&mut rng))?;
            }
        }
        while let Some(step) = self.situation().wind_up(&mut rng) {
            self.take(step)?;
        }
        if !self.plain.is_over() {
            return Ok("never".into());
        }
        self.until(|trial| {
            let holds_quota = |one: &&Change| !one.removed && !one.shows("Finished=True");
            trial.workloads.values().filter(holds_quota).map(|one| format!("{} is to finish", one.name())).collect()
        })?;
        Ok(ending(&self.plain).unwrap_or_else(|| "deleted".into()))
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn clear_away(self) -> Result<()> {
        self.stage.close(&self.case)
    }

    fn situation(&self) -> Situation<'_> {
        Situation {
            queued: &self.queued,
            quota: self.case.quota,
            is_preempted: self.is_preempted,
            can_kill_node: self.on_mortal_nodes().is_some(),
            first_lingers_on_dead_node: self.first_lingers_on_dead_node(),
            so_far: &self.steps,
        }
    }

    fn take(&mut self, step: Step) -> Result<()> {
        self.story.push(format!("Step {}: {step:?}", self.steps.len()));
        self.steps.push(step.clone());
        match step {
            Step::Succeed { pod } => self.end(pod, 0)?,
            Step::Fail { pod, code } => self.end(pod, code)?,
            Step::Restart { pod } => self.restart(pod)?,
            Step::Drain { pod } => self.drain(pod)?,
            Step::KillNode => self.kill_node()?,
            Step::LetExit { code } => self.let_exit(code)?,
            Step::WriteOff => self.write_off()?,
            Step::Reapply(way) => self.edit(way, &json!({}))?,
            Step::Edit(way, edit) => self.edit(way, &serde_json::from_str(&edit)?)?,
            Step::Resize { way, parallelism, with_completions } => self.resize(way, parallelism, with_completions)?,
            Step::Preempt => {
                self.send_rival()?;
                self.suspend_plain(true)?;
            }
            Step::Resume => {
                self.stage.recall_rival(&self.case)?;
                self.is_preempted = false;
                self.suspend_plain(false)?;
            }
            Step::Delete => {
                for side in [PLAIN, QUEUED] {
                    self.stage.all(kinds::JOB, side).delete(&self.case.name, &DeleteParams::background())?;
                }
                self.until(|trial| {
                    (!trial.plain.job.removed).then(|| "the Job is to go".into()).into_iter().collect()
                })?;
            }
        }
        self.meet()
    }

    fn send_rival(&mut self) -> Result<()> {
        let rival = self.stage.send_rival(&self.case)?;
        self.wrote(&rival);
        (self.is_preempted, self.is_held) = (true, true);
        Ok(())
    }

    fn rival_has_quota(&self) -> bool {
        self.workloads.get(&self.case.name).is_some_and(|rival| !rival.removed && rival.has_admission())
    }

    fn rival_waits(&self) -> Option<String> {
        let is_due = self.is_preempted && self.queued.live().next().is_none();
        (is_due && !self.rival_has_quota()).then(|| "the rival is to be admitted".into())
    }

    fn wrote(&mut self, object: &Value) {
        self.written = self.written.max(object.revision());
    }

    /// Waits until both sides are at rest, and alike.
    fn meet(&mut self) -> Result<()> {
        self.until(|trial| {
            let has_room = trial.queued.usage() < trial.case.quota;
            let sides = [(&trial.plain, true), (&trial.queued, has_room)].into_iter();
            let unrest = sides.filter_map(|(side, room)| Some(format!("{}: {}", side.namespace, unrest(side, room)?)));
            let mut pending: Vec<_> = unrest.chain(trial.rival_waits()).collect();
            if pending.is_empty() {
                pending = differences(&likeness(&trial.plain), &likeness(&trial.queued));
            }
            pending
        })
    }

    /// Follows the changes until the trial's own writes have arrived, and nothing is `pending`.
    fn until(&mut self, pending: impl Fn(&Self) -> Vec<String>) -> Result<()> {
        let deadline = Instant::now() + wait::PATIENCE;
        loop {
            while let Ok(change) = self.changes.try_recv() {
                self.note(change)?;
            }
            self.dismiss_stopped_pods()?;
            if self.seen >= self.written && pending(self).is_empty() {
                return Ok(());
            }
            match self.changes.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(change) => self.note(change)?,
                Err(RecvTimeoutError::Timeout) => bail!("{}", pending(self).join("; ")),
                Err(RecvTimeoutError::Disconnected) => bail!("etcd ended the watch"),
            }
        }
    }

    fn note(&mut self, change: Change) -> Result<()> {
        self.seen = change.revision();
        self.retell(&change);
        if change.kind == kinds::WORKLOAD {
            self.workloads.insert(change.name().into(), change);
        } else if change.text("/metadata/namespace") == PLAIN {
            self.plain.note(change);
        } else {
            self.queued.note(change);
        }
        let (quota, rival) = (self.case.quota, if self.rival_has_quota() { self.case.quota } else { 0 });
        let used = self.queued.usage() + rival;
        ensure!(used <= quota, "{used} CPUs are in use, of a quota of {quota}");
        Ok(())
    }

    /// A pod that the Job controller has stopped exits once its end can no longer be counted.
    fn dismiss_stopped_pods(&mut self) -> Result<()> {
        let stopped = self.plain.terminating().chain(self.queued.terminating());
        let due: Vec<_> = stopped.filter(|pod| pod.disrupted_at().is_none() && !pod.is_tracked()).cloned().collect();
        for pod in due {
            if self.dismissed.insert(pod.uid().into()) {
                self.annotate(&pod, json!({kubelet::EXIT_SECONDS: "0"}))?;
            }
        }
        Ok(())
    }

    fn retell(&mut self, change: &Change) {
        let side = if change.text("/metadata/namespace") == PLAIN { &self.plain } else { &self.queued };
        let earlier = match change.kind {
            kinds::JOB => Some(&side.job),
            kinds::POD => side.pods.get(change.uid()),
            _ => self.workloads.get(change.name()),
        };
        let state = |change: &Change| {
            let counts = ["active", "terminating", "succeeded", "failed"].map(|count| &change.at("/status")[count]);
            let counts = if change.kind == kinds::JOB { json!(counts).to_string() } else { String::new() };
            format!("{} {counts}", change.summary())
        };
        if earlier.is_none_or(|earlier| state(earlier) != state(change)) {
            self.story.push(format!("  {} {} {}: {}", side.namespace, change.kind.name, change.name(), state(change)));
        }
    }

    fn resize(&mut self, way: Way, parallelism: i64, with_completions: bool) -> Result<()> {
        let mut edit = json!({"spec": {"parallelism": parallelism}});
        if with_completions {
            edit["spec"]["completions"] = parallelism.into();
        } else {
            self.single_out_all_but(parallelism)?;
        }
        self.edit(way, &edit)?;
        if !self.is_held || self.is_preempted {
            return Ok(());
        }
        // It has grown and was suspended for that. It returns as soon as there is room.
        self.until(|trial| unrest(&trial.plain, true).map(String::from).into_iter().collect())?;
        let needed = size(self.plain.job.at("/spec"));
        if needed > self.case.quota {
            if self.plain.job.number("/status/succeeded") == 0
                && self.plain.job.text("/status/failedIndexes").is_empty()
            {
                self.meet()?;
            }
            self.case.quota = needed;
            self.stage.set_quota(&self.case)?;
        }
        self.suspend_plain(false)
    }
}

impl fmt::Display for Trial<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "A quota of {} for {}", self.case.quota, self.case.spec)?;
        self.story.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        differences(&likeness(&self.plain), &likeness(&self.queued)).iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}
