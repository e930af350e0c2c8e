//! That a burst, a large gang or a scrape takes only its share.

use super::*;
use crate::api::{Pod, keys};
use crate::cluster::work_queue::{Lane, Purpose};
use crate::operator::lanes::lane_of;
use crate::operator::report::Survey;

impl Bench {
    fn pod(&mut self, name: &str, labels: Value) {
        self.see::<Pod>("team", name, json!({"metadata": {"labels": labels}, "spec": {"containers": []}}));
    }

    fn member(&mut self, group: &str, index: usize) {
        self.pod(&format!("{group}-{index}"), json!({keys::POD_GROUP_UID: group, keys::INDEX: index.to_string()}));
    }

    fn known_pods(&mut self) -> usize {
        self.steps();
        self.operator.model.state.cache.pods.len()
    }
}

#[test]
fn an_admission_goes_out_at_once_beside_a_burst_in_another_queue() {
    let mut bench = Bench::new();
    bench.open("loud", 4000);
    (0..1000).for_each(|index| bench.workload_in("loud", &format!("loud-{index}"), 0, json!({})));
    assert_eq!(bench.steps().iter().filter(|(task, _)| matches!(task, Task::Workload(_))).count(), 4);
    bench.workload("calm", 0, json!({}));
    assert!(bench.only_write("calm")["admission"].is_object());
}

#[test]
fn the_pods_of_large_work_are_taken_in_batches_and_hold_up_no_small_work() {
    let mut bench = Bench::new();
    (0..1000).for_each(|index| bench.member("large", index));
    assert_eq!(bench.known_pods(), 1000);
    bench.member("large", 1000);
    bench.pod("unqueued", json!({}));
    assert_eq!(bench.known_pods(), 1000);
    bench.member("small", 0);
    assert_eq!(bench.known_pods(), 1003);

    bench.member("large", 1001);
    assert_eq!(bench.known_pods(), 1003);
    bench.now = bench.now + Duration::from_millis(100);
    assert!(bench.operator.next_deadline().is_some_and(|at| at <= bench.now));
    assert_eq!(bench.known_pods(), 1004);

    bench.member("large", 1002);
    bench.now = Time(bench.now.0 - 60_000);
    assert_eq!(bench.known_pods(), 1005);
}

#[test]
fn a_scrape_is_read_in_slices_between_which_work_is_decided() {
    let mut bench = Bench::new();
    bench.admit("first");
    (0..1000).for_each(|index| bench.workload(&format!("next-{index}"), 0, json!({})));
    bench.steps();
    let model = &bench.operator.model;
    let mut survey = Survey::begin(&model.state, &model.tallies, "leader");
    assert!(survey.advance(&model.state));
    bench.workload("late", 0, json!({}));
    bench.steps();
    let slices = (0..).take_while(|_| survey.advance(&bench.operator.model.state)).count();
    assert!(slices >= 4, "{slices}");
    let page = crate::metrics::render(Some(&survey.into_registry()));
    let series = r#"kueue_pending_workloads{replica_role="leader",cluster_queue="main",status="inadmissible"} 1001"#;
    assert!(page.contains(series), "{page}");
}

#[test]
fn a_borrower_is_evicted_in_the_lane_of_the_queue_that_reclaims() {
    let mut bench = Bench::new();
    for (name, cpu) in [("calm", 4), ("loud", 0)] {
        let mut queue = preempting(cpu);
        (queue["spec"]["cohortName"], queue["spec"]["preemption"]["reclaimWithinCohort"]) =
            ("all".into(), "Any".into());
        bench.see::<ClusterQueue>("", name, queue);
        bench.see::<LocalQueue>("team", name, json!({"spec": {"clusterQueue": name}}));
    }
    bench.workload_in("loud", "borrower", 0, json!({}));
    let admitted = bench.only_write("borrower");
    bench.workload_in("loud", "borrower", 0, admitted);
    bench.workload_in("calm", "owner", 0, json!({}));
    let claim = bench.only_write("owner");
    bench.workload_in("calm", "owner", 0, claim);
    let (task, step) = bench.steps().into_iter().find(|(task, _)| &*task.key().name == "borrower").unwrap();
    assert_eq!(lane_of(&bench.operator.model.state, &task, &step), Lane::new(Ok::<_, &str>("calm"), Purpose::Evicts));
}
