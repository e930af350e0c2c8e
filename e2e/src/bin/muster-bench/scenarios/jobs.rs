//! Suspended Jobs that take turns, with pods that the stock controllers make, bind and count.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use muster_e2e::{Cluster, View, kinds, kubelet::Node, runtime};

use super::{Bout, Size};
use crate::{
    api::{self, NAMESPACE, SETUP_WRITES, string_after},
    figures::{Figures, Unit},
    plan::Plan,
    run::Run,
    watch,
};

const PODS_EACH: usize = 2;
const QUOTA: usize = 5 * PODS_EACH;
const PODS: &str = "/api/v1/namespaces/default/pods";
const POD_LIFE: Duration = Duration::from_secs(1);

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    let Size { workloads, queues } = bout.size;
    let plan = Plan { has_pods: true, ..Plan::even(queues, QUOTA, workloads, PODS_EACH) };
    let nodes: Vec<_> = (0..queues.div_ceil(10)).map(|index| Node::new(&format!("n{index}"))).collect();
    let cluster = Cluster::start(None, &nodes)?;
    bout.stage(cluster.server(), &plan).play(|stage| {
        let creates = plan.work.iter().enumerate().map(|(index, work)| work.create_job(index, POD_LIFE));
        runtime().block_on(api::send_all(&cluster.client().kube(), SETUP_WRITES, creates))?;
        let (client, pods) = (cluster.client().kube(), Arc::new(Mutex::new(Pods::default())));
        let (revision, watched) = (watch::present(&client, PODS)?, Arc::clone(&pods));
        let mut run = Run::start(stage, 0)?;
        run.spawn(watch::follow(client, PODS, revision, move |event, _| watched.lock().unwrap().record(event, queues)));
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
        let (ended, wanted) = (pods.lock().unwrap().ended, workloads * PODS_EACH);
        ensure!(ended == wanted, "{ended} pods ran, not {wanted}");
        for job in cluster.client().of(kinds::JOB, NAMESPACE).list("")? {
            ensure!(job.shows("Complete=True"), "the Workload of the Job {} finished, but the Job did not", job.name());
        }
        Ok(figures)
    })
}

#[derive(Default)]
struct Pods {
    /// By queue.
    live: HashMap<usize, HashSet<String>>,
    ended: usize,
}

impl Pods {
    /// Fails if the event takes the live pods of a queue past its quota.
    fn record(&mut self, event: &str, queues: usize) -> Result<()> {
        let (name, rest) = string_after(event, r#""name":""#).context("a pod has no name")?;
        let queue = watch::index_in(name).with_context(|| format!("nobody asked for the pod {name}"))? % queues;
        let live = self.live.entry(queue).or_default();
        if matches!(string_after(rest, r#""phase":""#), Some(("Succeeded" | "Failed", _))) {
            self.ended += usize::from(live.remove(name));
        } else {
            live.insert(name.into());
        }
        ensure!(live.len() <= QUOTA, "the pod {name} takes q{queue} to {} of {QUOTA} CPUs", live.len());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_live_pods_of_the_same_queue_count() {
        let mut pods = Pods::default();
        let mut see = |job: usize, phase: &str| {
            pods.record(&format!(r#"{{"metadata":{{"name":"w{job}-w2345"}},"status":{{"phase":"{phase}"}}}}"#), 2)
        };
        (0..2 * QUOTA).try_for_each(|job| see(job, "Running")).unwrap();
        see(0, "Succeeded").unwrap();
        see(100, "Pending").unwrap();
        assert_eq!(see(102, "Pending").unwrap_err().to_string(), "the pod w102-w2345 takes q0 to 11 of 10 CPUs");
    }
}
