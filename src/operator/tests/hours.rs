//! The count of hours under a clock that steps, and the size of the record.

use std::collections::BTreeMap;

use super::*;
use crate::api::budget::Budget;
use crate::api::history::RunBatch;
use crate::engine::units::Hours;

fn spent(bench: &Bench) -> f64 {
    let count = bench.operator.model.state.engine.count(&"main".into(), bench.now).unwrap();
    count.periods.values().flat_map(|spent| spent.values().copied()).sum::<Hours>().as_units()
}

#[test]
fn a_step_of_the_clock_is_no_time_that_was_spent() {
    for step in [86_400_000, -900_000] {
        let mut bench = Bench::new();
        let spec = json!({"subject": {"kind": "ClusterQueue", "name": "main"}, "period": "Daily"});
        bench.see::<Budget>("", "main", json!({"spec": spec}));
        bench.admit("train");
        bench.steps();
        bench.now = bench.now.shifted(1_800_000 + step);
        bench.inputs.push(Input::Stepped(step));
        bench.steps();
        bench.now = bench.now.shifted(1_800_000);
        bench.steps();
        assert_eq!(spent(&bench), 4.0, "{step}");
        let runs = &bench.operator.model.state.runs;
        let run = runs.open[&Key::new("team", "train")].run(&runs.borrowing, bench.now).unwrap();
        assert_eq!(run.used[0].total.as_units(), 4.0, "{step}");
    }
}

/// Each batch stands for 500 runs, at a size above any that was measured.
#[test]
fn the_record_of_a_million_runs_stays_within_its_size_and_loses_the_oldest() {
    const BYTES: u64 = 100_000;
    let (mut bench, mut stored) = (Bench::new(), BTreeMap::new());
    bench.inputs.push(RunBatch::watched(Ok(Change::List(Vec::new()))).into());
    let (at, most) = (crate::api::Stamp::from(bench.now), bench.operator.model.state.settings.history_bytes);
    for number in 0..2000 {
        let spec =
            json!({"count": 500, "bytes": BYTES, "firstStart": at, "lastEnd": at, "after": at, "workloadVersion": "1"});
        let name = format!("0-{number:04}");
        bench.see::<RunBatch>("", &name, json!({"spec": spec}));
        stored.insert(name, spec);
        bench.now = bench.now + Duration::from_secs(10);
        for (task, step) in bench.steps() {
            if let (Task::History(_), Action::Delete(target, ..)) = (&task, &step.action) {
                let (oldest, spec) = stored.pop_first().unwrap();
                assert_eq!(*target[0].key.name, *oldest);
                let gone = bench.decode::<RunBatch>("", &oldest, json!({"spec": spec}));
                bench.inputs.push(RunBatch::watched(Ok(Change::Delete(gone.meta))).into());
            }
            bench.inputs.push(Input::Performed(task, step, Ok(None)));
        }
        assert!(stored.len() as u64 * BYTES <= most + BYTES, "{} batches", stored.len());
    }
    assert!(stored.len() as u64 * BYTES > most * 9 / 10);
}
