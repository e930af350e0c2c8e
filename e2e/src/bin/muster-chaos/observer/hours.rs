//! The observer's own count of runs and of CPU time, which the record and the Budgets must agree with.
//!
//! Plain Workloads have no finalizer, so those that go while no leader runs are lost. They are only reported.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::{Result, ensure};
use muster_e2e::{View, kinds::BUDGET, quantity::millis};
use serde_json::Value;

use super::{Observer, Work, books::requests, quota::Usage};
use crate::stage::TRACER;

const MIB: f64 = 1_048_576.0;

#[derive(Default)]
pub struct Hours {
    cpu_seconds: f64,
    plain_cpu_seconds: f64,
    /// By piece: its CPUs, whether it is plain, and since when.
    charged: HashMap<String, (f64, bool, Duration)>,
    /// By the UID of each Workload that has the finalizer.
    runs: BTreeMap<String, usize>,
}

fn cpus(usage: &Usage) -> f64 {
    usage.iter().filter(|((_, resource), _)| resource == "cpu").map(|(_, amount)| *amount as f64 / 1000.0).sum()
}

impl Hours {
    pub(super) fn follow(&mut self, before: &Work, after: &Work, now: Duration) {
        if let Some((cpus, is_plain, since)) = self.charged.remove(&after.name) {
            let sum = if is_plain { &mut self.plain_cpu_seconds } else { &mut self.cpu_seconds };
            *sum += cpus * (now - since).as_secs_f64();
        }
        if after.is_growth() || after.queue.is_empty() {
            return;
        }
        let reserved = if after.has_started() { cpus(&after.reserved) } else { 0.0 };
        let charge = reserved.max(cpus(&requests(after.live_pods()))) + cpus(&requests(after.stranded_pods()));
        let is_plain = after.is_plain() && after.made == 0;
        self.charged.extend((charge > 0.0).then(|| (after.name.clone(), (charge, is_plain, now))));

        let moves_in = before.is_moving() && !after.is_evicted();
        let begins = after.has_started() && (!before.has_started() || moves_in) && !is_plain;
        if let Some(workload) = after.workload.as_ref().filter(|_| begins) {
            *self.runs.entry(workload.uid().into()).or_default() += 1;
        }
    }
}

impl Observer {
    /// For when all work is gone. `history` is what `muster history -o json` prints.
    pub fn compare_hours(&self, history: &Value, percent: f64) -> Result<String> {
        let counted = |resource: &str| -> f64 {
            let spent = self.settings.all(BUDGET).flat_map(|budget| budget.items("/status/spent"));
            let spent = spent.filter(|it| it["resource"] == resource);
            spent.map(|it| millis(&it["hours"]) as f64 * 3.6 + it.number("/remainder") as f64 / 1e6).sum()
        };
        let used = history.items("/runs").iter().flat_map(|run| run.items("/used"));
        let hours = used.filter(|it| it["resource"] == TRACER).filter_map(|it| it["hours"].as_f64());
        let (Hours { cpu_seconds: own, plain_cpu_seconds: plain, runs, .. }, budgets) =
            (&self.hours, counted(TRACER) / MIB);
        let said = format!(
            "In {} runs the observer counted {own:.0} CPU-seconds, the Budgets {budgets:.0} and the record {:.0}. \
             For plain Workloads it counted {plain:.0}, and the Budgets {:.0}",
            runs.values().sum::<usize>(),
            hours.sum::<f64>() * 3600.0 / MIB,
            counted("cpu") - budgets,
        );
        let mut lines = HashMap::<&str, usize>::new();
        history.items("/runs").iter().for_each(|run| *lines.entry(run.text("/uid")).or_default() += 1);
        for (uid, runs) in runs {
            let (recorded, piece) = (lines.get(uid.as_str()).unwrap_or(&0), &self.pieces[uid]);
            ensure!(
                recorded == runs,
                "{said}. {piece} had {runs} runs, and {recorded} are recorded{}",
                self.stories.of(piece)
            );
        }
        ensure!((budgets - own).abs() <= own * percent / 100.0, "{said}");
        Ok(said)
    }
}
