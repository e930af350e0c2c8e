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
    plan::Plan,
    run::Run,
    stage::Stage,
};

/// From one admission to the next finish.
const GAP: Duration = Duration::from_millis(100);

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

fn sample(stage: &Stage, run: &mut Run, name: &str, figures: &mut Figures) -> Result<()> {
    let (mut seen, mut sent) = (Vec::new(), Vec::new());
    for _ in 0..stage.options.samples {
        // The one that has run for longest, so the queues take turns.
        let (ending, admissions) = (run.ledger.admissions[run.ledger.all.finished], run.ledger.admissions.len());
        let (client, asked) = (stage.server.client().kube(), Instant::now());
        run.spawn(async move { Call::finish(ending).send(&client).await.map(drop) });
        run.until("the next is admitted", |ledger| ledger.admissions.len() > admissions)?;
        let (entries, next) = (&run.ledger.entries, run.ledger.admissions[admissions]);
        let times = entries[ending].finished.zip(entries[next].admitted);
        let (finished, admitted) = times.with_context(|| format!("w{next} was admitted before w{ending} finished"))?;
        seen.push(admitted - finished);
        sent.push(admitted - asked);
        run.pause(GAP)?;
    }
    figures.spread(name, true, seen);
    figures.spread(&format!("{name} with the finish"), false, sent);
    Ok(())
}
