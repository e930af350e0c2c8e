//! Full queues with a backlog: one Workload finishes, and the next is admitted.
//!
//! Samples are taken twice. First as soon as every queue is full, when a controller that has just
//! started is busy giving the backlog its reasons. Then again once it has come to rest.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_e2e::ApiServer;

use super::{Bout, Size};
use crate::{
    api::Call,
    backlog,
    figures::{Figures, Unit},
    ledger::Ledger,
    plan::Plan,
    run::Run,
    stage::Stage,
};

/// From one admission to the next finish.
const GAP: Duration = Duration::from_millis(100);
pub(super) const AT_REST: &str = "at rest";

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    let (Size { workloads, queues }, samples) = (bout.size, bout.options.samples);
    ensure!(
        (2 * samples).div_ceil(queues) <= workloads / queues,
        "{} would run out during twice {samples} hand-overs; lower --samples",
        bout.size
    );
    // Each queue has room for one.
    let plan = Plan::even(queues, 1, workloads + queues, 1);
    bout.stage(&ApiServer::start()?, &plan).play(|stage| {
        let mut figures = Figures::default();
        let mut run = Run::start(stage, backlog::store(stage)?.len())?;
        run.until("every queue is full", |ledger| ledger.all.running == queues)?;
        figures.add("start to full queues", Unit::Seconds, run.began.elapsed().as_secs_f64());
        sample(stage, &mut run, "hand-over at start-up", &mut figures)?;
        run.rest()?;
        sample(stage, &mut run, "hand-over at rest", &mut figures)?;
        run.finish(&mut figures)?;
        figures.add("left waiting without a reason", Unit::Count, run.ledger.all.unexplained as f64);
        if let Some((at, logged)) = run.explained {
            figures.add("time until all have a reason", Unit::Seconds, (at - run.began).as_secs_f64());
            figures.add("writes until all have a reason", Unit::Count, run.audit.writes(logged)?.total() as f64);
        }
        Ok(figures)
    })
}

pub(super) fn sample(stage: &Stage, run: &mut Run, name: &str, figures: &mut Figures) -> Result<()> {
    let (seen, sent): (Vec<_>, Vec<_>) = (0..stage.options.samples).map(|_| once(stage, run)).collect::<Result<_>>()?;
    figures.spread(name, true, seen);
    figures.spread(&format!("{name} with the finish"), false, sent);
    Ok(())
}

/// One hand-over: its time from when the finish was seen, and from when that was asked for.
pub(super) fn once(stage: &Stage, run: &mut Run) -> Result<(Duration, Duration)> {
    let Ledger { entries, admissions, all, .. } = &run.ledger;
    let runs = |index: &&usize| entries[**index].state.is_some_and(|state| state.holds_quota() && !state.evicted);
    // The one that has run for longest, so the queues take turns.
    let ending = *admissions.iter().find(runs).context("nothing runs")?;
    ensure!(all.waiting > 0, "no work is left to hand over to");
    let (client, asked, admissions) = (stage.server.client().kube(), Instant::now(), admissions.len());
    run.spawn(async move { Call::finish(ending).send(&client).await.map(drop) });
    run.until("the next is admitted", |ledger| ledger.admissions.len() > admissions)?;
    let (entries, next) = (&run.ledger.entries, run.ledger.admissions[admissions]);
    let times = entries[ending].finished.zip(entries[next].admitted);
    let (finished, admitted) = times.with_context(|| format!("w{next} was admitted before w{ending} finished"))?;
    run.pause(GAP)?;
    Ok((admitted - finished, admitted - asked))
}

/// A calm queue with a backlog, for scenarios in which something else goes on beside it.
pub(super) fn calm_plan() -> Plan {
    Plan::even(1, 1, 2_000, 1)
}

/// Starts the controller on [`calm_plan`], and waits until it is at rest.
pub(super) fn start_calm<'a>(stage: &'a Stage<'a>) -> Result<Run<'a>> {
    let mut run = Run::start(stage, backlog::store(stage)?.len())?;
    run.until("the calm queue is full", |ledger| ledger.all.running == 1)?;
    run.rest()?;
    Ok(run)
}

/// Samples for as long as something goes on, and at least as often as usual.
pub(super) fn sample_while(
    stage: &Stage,
    run: &mut Run,
    name: &str,
    figures: &mut Figures,
    goes_on: impl Fn() -> bool,
) -> Result<()> {
    let mut times = Vec::new();
    while goes_on() || times.len() < stage.options.samples {
        times.push(once(stage, run)?.0);
    }
    figures.spread(&format!("hand-over {name}"), true, times);
    if name != AT_REST {
        let [own, at_rest] = [name, AT_REST].map(|name| format!("hand-over {name}, median"));
        figures.ratio("its median over that at rest", &own, &at_rest);
    }
    Ok(())
}
