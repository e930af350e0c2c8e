//! Showing that something does not happen, and letting time pass.

use std::time::Duration;

use muster_e2e::clock;

use super::*;

/// Longer than Muster puts off any write, and than the Job controller puts off a look at a Job.
const QUIET: Duration = Duration::from_secs(5);

impl Story {
    /// Returns once Muster and the Job controller have dealt with all that has happened so far.
    ///
    /// A virtual clock moves only when every task is idle, so in memory that holds once the clock has moved. On the real
    /// control plane, other work is sent after the story's, through the same watches and queues.
    #[track_caller]
    pub fn settle(&self) {
        if !self.world.is_real() {
            return clock::sleep(QUIET);
        }
        let sentinel = self.beside();
        if !self.has_muster.get() {
            sentinel.run(job("job", 1, pod(0)).unlabelled().spec(json!({"suspend": false})), 1);
            return;
        }
        sentinel.create(manifest(RESOURCE_QUOTA, "quota").spec(json!({"hard": {format!("requests.{GPU}"): "0"}})));
        // A story's Configuration may charge CPUs as something else.
        sentinel.declare(queue("main", 0).quotas(&[("memory", "1")]));
        // No node has room for it, so it makes no pod before its ResourceQuota is seen.
        let held = sentinel.create(gang("held", 1, pod(0).gpus(5000)).unlabelled().never_retrying());
        let (job, gang) = (
            sentinel.submit(job("job", 1, pod(0).requesting(json!({"memory": "1"})))),
            sentinel.submit(gang("gang", 1, pod(0)).unlabelled()),
        );
        job.runs(1);
        gang.reaches_phase("Running");
        held.reaches("PodGroupScheduled=False/WaitingForResourceQuota");
    }

    /// For a story that must outlast a timer. It belongs in memory, where this costs nothing.
    #[track_caller]
    pub fn let_pass(&self, seconds: u64) {
        clock::sleep(Duration::from_secs(seconds));
        self.settle();
    }

    /// Whatever is created next is younger than all that exists, although creation times are whole seconds.
    pub fn next_second(&self) {
        clock::sleep(Duration::from_millis(1010 - u64::from(now().subsec_millisecond().unsigned_abs())));
    }
}
