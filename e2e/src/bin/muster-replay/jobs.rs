//! The Jobs of the run. Together they ask for more than there is, so that queues build up, borrow and preempt.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::site::{GPU, MODEL, PRIORITIES, RACK, SPOT, TEAMS};

pub struct Job {
    pub team: &'static str,
    /// From the start of the run.
    pub at: Duration,
    pub manifest: Value,
}

/// One arrives each `gap` on average. `seconds` is the mean time that one runs.
pub fn draw(count: u32, seed: u64, gap: Duration, seconds: u32) -> Vec<Job> {
    let (mut rng, mut at) = (Rng::with_seed(seed), Duration::ZERO);
    let job = |number: u32| {
        at += gap.mul_f64(2.0 * rng.f64());
        let (team, _) = TEAMS[rng.usize(..TEAMS.len())];
        Job { team, at, manifest: manifest(&mut rng, number, seconds) }
    };
    (0..count).map(job).collect()
}

fn manifest(rng: &mut Rng, number: u32, seconds: u32) -> Value {
    let (pods, gpus) = [(1, 2), (1, 4), (1, 8), (2, 2), (2, 4), (2, 8)][rng.usize(..6)];
    let container = json!({"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}});
    let mut spec =
        json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": rng.u32(2..=5), "containers": [container]});
    let mut annotations = json!({"sim.muster.dev/run-seconds": rng.u32(seconds / 2..=seconds * 3 / 2).to_string()});
    match rng.u8(..4) {
        0 => annotations["kueue.x-k8s.io/podset-required-topology"] = RACK.into(),
        1 => {
            annotations["kueue.x-k8s.io/podset-preferred-topology"] = RACK.into();
            spec["nodeSelector"] = json!({MODEL: "h100"});
        }
        sort => {
            spec["tolerations"] = json!([{"key": SPOT, "operator": "Exists"}]);
            if sort == 2 {
                let term = json!({"matchExpressions": [{"key": MODEL, "operator": "NotIn", "values": ["h100"]}]});
                let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
                spec["affinity"] = json!({"nodeAffinity": required});
            }
        }
    }
    let (class, _) = PRIORITIES[usize::from(rng.u8(..5) == 0)];
    json!({
        "metadata": {
            "name": format!("job-{number:04}"),
            "labels": {"kueue.x-k8s.io/queue-name": "main", "kueue.x-k8s.io/priority-class": class},
        },
        "spec": {"parallelism": pods, "completions": pods, "template": {"metadata": {"annotations": annotations}, "spec": spec}},
    })
}
