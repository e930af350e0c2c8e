//! One measured run: its clock, its waits, and what it cost.

use std::{
    process,
    sync::mpsc::{self, Receiver, Sender},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use muster_e2e::{Process, runtime, wait::PATIENCE};
use tokio::task::JoinSet;

use crate::{
    api::{Call, WORKLOADS},
    audit::Audit,
    figures::{Figures, Unit},
    ledger::Ledger,
    procfs,
    stage::Stage,
    statuses,
    watch::{self, Sighting},
};

const TICK: Duration = Duration::from_millis(100);
const PROGRESS: Duration = Duration::from_secs(5);
/// A controller is at rest when it has written nothing for so long, and all that it has written is right.
const QUIET: Duration = Duration::from_secs(2);
/// A peer need not give each waiting Workload a reason. After this silence it is taken to give no more.
const RESIGNED: Duration = Duration::from_secs(10);

pub struct Run<'a> {
    pub ledger: Ledger<'a>,
    pub began: Instant,
    pub audit: Audit,
    /// When no waiting Workload first lacked a reason, and the size of the audit log then.
    pub explained: Option<(Instant, u64)>,
    stage: &'a Stage<'a>,
    controller: Option<Process>,
    tasks: JoinSet<()>,
    news: (Sender<Result<Sighting>>, Receiver<Result<Sighting>>),
    /// The size of the audit log, and when it last changed.
    written: (u64, Instant),
    cpu_before: [f64; 3],
    next_tick: Instant,
    next_progress: Instant,
}

/// Of the API server, of etcd and of this program.
fn cpu_seconds(stage: &Stage) -> Result<[f64; 3]> {
    let [server, etcd] = stage.server.process_ids();
    Ok([procfs::cpu_seconds(server)?, procfs::cpu_seconds(etcd)?, procfs::cpu_seconds(process::id())?])
}

impl<'a> Run<'a> {
    /// Starts the clock and then the controller. The first `stored` Workloads of the plan exist.
    pub fn start(stage: &'a Stage<'a>, stored: usize) -> Result<Self> {
        let mut run = Self::without_controller(stage, stored)?;
        let controller = stage.contender.start(stage.server, stage.plan.shares_fairly)?;
        stage.say(&format!("started as process {}", controller.id()));
        run.controller = Some(controller);
        Ok(run)
    }

    pub fn without_controller(stage: &'a Stage<'a>, stored: usize) -> Result<Self> {
        let client = stage.server.client().kube();
        let revision = watch::present(&client, WORKLOADS)?;
        let (ledger, audit) = (Ledger::new(stage.plan, stored), Audit::of(stage.server)?);
        stage.let_cool()?;
        let began = Instant::now();
        let mut run = Self {
            ledger,
            began,
            audit,
            explained: None,
            stage,
            controller: None,
            tasks: JoinSet::new(),
            news: mpsc::channel(),
            written: (0, began),
            cpu_before: cpu_seconds(stage)?,
            next_tick: began,
            next_progress: began + PROGRESS,
        };
        let news = run.news.0.clone();
        run.spawn(watch::follow(client, WORKLOADS, revision, move |event, revision| {
            let sighting = Sighting::of(event, revision).with_context(|| format!("cannot read the event {event}"))?;
            Ok(news.send(Ok(sighting))?)
        }));
        Ok(run)
    }

    /// Runs a task until the run ends. If the task fails, so does the run.
    pub fn spawn(&mut self, task: impl Future<Output = Result<()>> + Send + 'static) {
        let news = self.news.0.clone();
        let report = async move {
            if let Err(error) = task.await {
                let _ = news.send(Err(error));
            }
        };
        self.tasks.spawn_on(report, runtime().handle());
    }

    /// Takes in the next change, or returns without one by `deadline` or soon.
    pub fn step(&mut self, deadline: Option<Instant>) -> Result<Option<Sighting>> {
        let now = Instant::now();
        if now >= self.next_tick {
            self.tick(now)?;
        }
        let until = deadline.map_or(self.next_tick, |deadline| deadline.min(self.next_tick));
        let Ok(sighting) = self.news.1.recv_timeout(until.saturating_duration_since(now)) else { return Ok(None) };
        let sighting = sighting?;
        self.ledger.record(&sighting)?;
        // Fair sharing may evict while a controller starts, which is not what is measured.
        if let Some(event) = sighting.eviction.as_ref().filter(|_| self.stage.plan.shares_fairly) {
            let (client, release) = (self.stage.server.client().kube(), Call::release(event)?);
            self.spawn(async move { release.send_unless_outdated(&client).await });
        }
        if self.explained.is_none() && self.ledger.all.unexplained == 0 {
            self.explained = Some((sighting.at, self.audit.size()?));
        }
        Ok(Some(sighting))
    }

    fn tick(&mut self, now: Instant) -> Result<()> {
        self.next_tick = now + TICK;
        while self.tasks.try_join_next().transpose()?.is_some() {}
        self.controller.iter().try_for_each(Process::check)?;
        let size = self.audit.size()?;
        if size != self.written.0 {
            self.written = (size, now);
        }
        let (seconds, totals) = ((now - self.began).as_secs(), self.ledger.all);
        ensure!(now - self.written.1 < PATIENCE, "the controller has written nothing for {PATIENCE:?}, with {totals}");
        ensure!(seconds < self.stage.options.timeout_seconds.into(), "--timeout-seconds ran out, with {totals}");
        if now >= self.next_progress {
            self.next_progress = now + PROGRESS;
            self.stage.say(&format!("{seconds} s, {totals}"));
        }
        Ok(())
    }

    pub fn until(&mut self, what: &str, done: impl Fn(&Ledger) -> bool) -> Result<()> {
        while !done(&self.ledger) {
            self.step(None).with_context(|| format!("while waiting until {what}"))?;
        }
        Ok(())
    }

    pub fn pause(&mut self, span: Duration) -> Result<()> {
        let end = Instant::now() + span;
        while Instant::now() < end {
            self.step(Some(end))?;
        }
        Ok(())
    }

    /// Waits until the controller is at rest.
    pub fn rest(&mut self) -> Result<()> {
        let mut fault = String::from("it still writes, or a waiting Workload has no reason");
        loop {
            self.pause(TICK).with_context(|| format!("the controller does not come to rest: {fault}"))?;
            let silence = self.written.1.elapsed();
            let excused = !self.stage.contender.is_muster() && silence >= RESIGNED;
            if silence >= QUIET && (self.ledger.all.unexplained == 0 || excused) {
                match statuses::fault(self.stage.server.client(), &self.ledger)?.filter(|_| !excused) {
                    Some(found) => fault = found,
                    None => return Ok(()),
                }
                self.pause(QUIET).with_context(|| fault.clone())?;
            }
        }
    }

    /// The CPU time that this program has used since the clock started.
    pub fn own_cpu_seconds(&self) -> Result<f64> {
        Ok(cpu_seconds(self.stage)?[2] - self.cpu_before[2])
    }

    pub fn controller_id(&self) -> Result<u32> {
        Ok(self.controller.as_ref().context("no controller runs")?.id())
    }

    pub fn controller_cpu_seconds(&self) -> Result<f64> {
        procfs::cpu_seconds(self.controller_id()?)
    }

    /// Adds what the controller has cost so far.
    pub fn add_costs(&self, figures: &mut Figures) -> Result<()> {
        figures.headline("controller CPU", Unit::Seconds, self.controller_cpu_seconds()?);
        figures.headline("controller peak memory", Unit::Mebibytes, procfs::peak_mebibytes(self.controller_id()?)?);
        Ok(())
    }

    /// Waits for rest, stops the controller, and adds what the whole run cost.
    pub fn finish(&mut self, figures: &mut Figures) -> Result<()> {
        self.rest()?;
        figures.add("time to the last write", Unit::Seconds, (self.written.1 - self.began).as_secs_f64());
        self.add_costs(figures)?;
        let used = cpu_seconds(self.stage)?.into_iter().zip(self.cpu_before).map(|(now, before)| now - before);
        for (name, seconds) in ["API server CPU", "etcd CPU", "harness CPU"].into_iter().zip(used) {
            figures.add(name, Unit::Seconds, seconds);
        }
        self.controller = None;
        let writes = self.audit.writes(self.written.0)?;
        figures.add("writes per Workload", Unit::Count, writes.total() as f64 / self.ledger.entries.len() as f64);
        figures.add("writes refused", Unit::Count, writes.refused as f64);
        for (resource, count) in writes.by_resource {
            figures.add(&format!("writes to {resource}"), Unit::Count, count as f64);
        }
        Ok(())
    }
}
