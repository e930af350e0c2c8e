//! The controller of the admission checks. It passes all work, and asks some of it to try again first.

use std::{collections::HashMap, sync::atomic::Ordering, thread::sleep, time::Duration};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use muster_e2e::{Change, View, kinds::WORKLOAD};
use serde_json::json;

use crate::user::{User, insist};

/// Long enough for an edit to fall between a reservation and its answer now and then.
const ROUND: Duration = Duration::from_millis(400);
const ONE_RETRY_IN: usize = 8;

pub fn answer_all(user: &User) -> Result<()> {
    // The revision at which each Workload was last answered.
    let mut answered = HashMap::new();
    while !user.stopped.load(Ordering::Relaxed) {
        sleep(ROUND);
        let asking: Vec<Change> = user.books().workloads().filter(|workload| asks(workload)).cloned().collect();
        for workload in asking {
            let state = match answered.insert(workload.uid().to_owned(), workload.revision()) {
                Some(revision) if revision == workload.revision() => continue,
                None if answered.len() % ONE_RETRY_IN == 0 => "Retry",
                _ => "Ready",
            };
            let mut checks = workload.items("/status/admissionChecks").to_vec();
            for check in &mut checks {
                (check["state"], check["lastTransitionTime"]) = (state.into(), Timestamp::now().to_string().into());
            }
            let workloads = user.client.of(WORKLOAD, workload.text("/metadata/namespace"));
            insist(|| workloads.patch_status_of(&workload, json!({"admissionChecks": checks})))?;
        }
    }
    Ok(())
}

fn asks(workload: &Change) -> bool {
    workload.has_admission()
        && !workload.shows("Evicted=True")
        && workload.items("/status/admissionChecks").iter().any(|check| check["state"] == "Pending")
}
