//! The hand-over in one full cohort that shares fairly and preempts, with a shape for each waiting Workload.

use anyhow::Result;
use muster_e2e::ApiServer;

use super::{Bout, Size, hand_over::sample};
use crate::{
    api::{Call, WORKLOADS},
    figures::{Figures, Unit},
    plan::{Cohorts, Plan},
    run::Run,
};

const QUOTA: usize = 4;

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    let Size { workloads, queues } = bout.size;
    // A quarter of the queues have no work, so the others borrow.
    let (running, busy) = (queues * QUOTA, queues - queues / 4);
    let cohorts = Some(Cohorts { queues_each: queues, borrowing_limit: running });
    let plan = Plan { queues, cohorts, shares_fairly: true, ..Plan::even(busy, QUOTA, running + workloads, 1) };
    bout.stage(&ApiServer::start()?, &plan).play(|stage| {
        let memory = |index: usize| format!(r#","memory":"{}Mi""#, index + 1);
        stage.send(
            plan.work.iter().enumerate().map(|(at, work)| Call::post(WORKLOADS, work.workload(at, &memory(at)))),
        )?;
        let (mut figures, mut run) = (Figures::default(), Run::start(stage, plan.work.len())?);
        run.until("the cohort is full", |ledger| ledger.all.running == running)?;
        run.rest()?;
        let (cpu, writes) = (run.controller_cpu_seconds()?, run.audit.writes(run.audit.size()?)?.total());
        sample(stage, &mut run, "hand-over", &mut figures)?;
        run.rest()?;
        let (cpu, writes) =
            (run.controller_cpu_seconds()? - cpu, run.audit.writes(run.audit.size()?)?.total() - writes);
        let samples = stage.options.samples as f64;
        figures.headline("controller CPU for each finish", Unit::Milliseconds, 1000.0 * cpu / samples);
        figures.add("writes for each finish", Unit::Count, writes as f64 / samples);
        figures.add("evictions", Unit::Count, run.ledger.evictions as f64);
        run.finish(&mut figures)?;
        Ok(figures)
    })
}
