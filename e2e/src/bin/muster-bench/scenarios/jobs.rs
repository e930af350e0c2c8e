//! Suspended Jobs that take turns, with pods that the stock controllers make, bind and count.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_e2e::{Cluster, View, kinds, kubelet::Node, runtime};

use super::{Bout, Size};
use crate::{
    api::{self, NAMESPACE, SETUP_WRITES},
    figures::{Figures, Unit},
    plan::Plan,
    run::Run,
};

const PODS_EACH: usize = 2;
const JOBS_AT_ONCE: usize = 5;
const POD_LIFE: Duration = Duration::from_secs(1);

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    let Size { workloads, queues } = bout.size;
    let plan = Plan::even(queues, JOBS_AT_ONCE * PODS_EACH, workloads, PODS_EACH);
    let nodes: Vec<_> = (0..queues.div_ceil(10)).map(|index| Node::new(&format!("n{index}"))).collect();
    let cluster = Cluster::start(None, &nodes)?;
    bout.stage(cluster.server(), &plan).play(|stage| {
        let creates = plan.work.iter().enumerate().map(|(index, work)| work.create_job(index, POD_LIFE));
        runtime().block_on(api::send_all(&cluster.client().kube(), SETUP_WRITES, creates))?;
        let mut run = Run::start(stage, 0)?;
        run.until("all have finished", |ledger| ledger.all.finished == workloads)?;

        let (mut figures, seconds) = (Figures::default(), run.began.elapsed().as_secs_f64());
        figures.headline("finishes", Unit::PerSecond, workloads as f64 / seconds);
        let entries = || run.ledger.entries.iter();
        figures.spread("start to admission", false, entries().filter_map(|entry| Some(entry.admitted? - run.began)));
        figures.spread(
            "admission to finish",
            false,
            entries().filter_map(|entry| Some(entry.finished? - entry.admitted?)),
        );
        run.finish(&mut figures)?;

        cluster.check()?;
        for job in cluster.client().of(kinds::JOB, NAMESPACE).list("")? {
            ensure!(job.shows("Complete=True"), "the Workload of the Job {} finished, but the Job did not", job.name());
        }
        Ok(figures)
    })
}
