//! The order of work whose Workloads are stored in another order than it came in.

use super::*;
use crate::api::builtin::Job;
use crate::api::keys;
use crate::api::kueue::WorkloadPriorityClass;
use crate::api::meta::Stamp;

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 4}}}]}})
}

fn ago(bench: &Bench, seconds: i64) -> Stamp {
    Time(bench.now.0 - seconds * 1000).into()
}

impl Bench {
    fn job(&mut self, queue: &str, name: &str, age: i64) {
        self.labelled_job(name, age, json!({keys::QUEUE_NAME: queue}));
    }

    fn labelled_job(&mut self, name: &str, age: i64, labels: Value) {
        let metadata = json!({"labels": labels, "creationTimestamp": ago(self, age)});
        self.see::<Job>("team", name, json!({"metadata": metadata, "spec": {"suspend": true, "template": template()}}));
    }

    /// The creates that go out now, and stay unanswered.
    fn creates<const N: usize>(&mut self) -> [(Task, Box<Step>); N] {
        Vec::from_iter(self.steps().into_iter().filter(|(_, step)| step.newcomer().is_some())).try_into().unwrap()
    }

    /// Shows the Workload of a create, and returns its name.
    fn store(&mut self, (task, step): (Task, Box<Step>), age: i64) -> String {
        let Action::PutWorkload(order) = &step.action else { panic!("{step:?} creates nothing") };
        let (name, mut workload) = (step.newcomer().unwrap().workload.name.to_string(), order.workload.clone());
        workload["spec"]["podSets"][0]["template"] = template();
        workload["metadata"]["creationTimestamp"] = json!(ago(self, age));
        self.see::<Workload>("team", &name, workload);
        self.inputs.push(Input::Performed(task, step, Ok(None)));
        name
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    #[track_caller]
    fn admits(&mut self, name: &str) {
        assert!(self.only_write(name)["admission"].is_object());
    }
}

/// The create of the first of two Jobs is under way, and the second has the Workload of this name.
fn overtaken(queue_of_second: &str) -> (Bench, (Task, Box<Step>), String) {
    let mut bench = Bench::new();
    bench.open("other", 4);
    bench.job("main", "first", 2);
    bench.job(queue_of_second, "second", 2);
    let [first, second] = bench.creates();
    let second = bench.store(second, 1);
    (bench, first, second)
}

#[test]
fn the_room_goes_to_the_earlier_job_though_its_workload_is_the_newer() {
    let (mut bench, first, _) = overtaken("main");
    assert_eq!(bench.writes(Ok(())), []);
    let first = bench.store(first, 0);
    bench.admits(&first);
}

#[test]
fn a_create_holds_up_no_other_queue() {
    let (mut bench, _, second) = overtaken("other");
    bench.admits(&second);
}

#[test]
fn a_create_holds_up_no_work_of_higher_priority() {
    let mut bench = Bench::new();
    bench.see::<WorkloadPriorityClass>("", "high", json!({"value": 1}));
    bench.job("main", "low", 2);
    bench.labelled_job("high", 2, json!({keys::QUEUE_NAME: "main", "kueue.x-k8s.io/priority-class": "high"}));
    let [_, high] = bench.creates();
    let high = bench.store(high, 1);
    bench.admits(&high);
}

#[test]
fn a_create_that_fails_holds_up_nothing() {
    for failure in [Failure::refused, Failure::Stale, Failure::Unknown] {
        let (mut bench, (task, step), second) = overtaken("main");
        assert_eq!(bench.writes(Ok(())), []);
        bench.inputs.push(Input::Performed(task, step, Err(failure("no".into()))));
        bench.admits(&second);
    }
}

#[test]
fn a_create_that_hangs_holds_up_its_queue_for_five_seconds_and_only_once() {
    let (mut bench, (task, step), second) = overtaken("main");
    bench.wait(4);
    assert_eq!(bench.writes(Ok(())), []);
    bench.wait(1);
    assert_eq!(bench.operator.model.state.intake.next_deadline(), Some(bench.now));
    bench.admits(&second);

    bench.inputs.push(Input::Performed(task, step, Err(Failure::Unknown("timed out".into()))));
    let [] = bench.creates();
    bench.wait(1);
    let [_retry] = bench.creates();
    assert_eq!(bench.operator.model.state.intake.next_deadline(), None);
}

#[test]
fn workloads_are_created_for_the_oldest_owners_first() {
    let mut bench = Bench::new();
    for (name, age) in [("a", 1), ("b", 3), ("c", 2)] {
        bench.job("main", name, age);
    }
    assert_eq!(bench.creates().map(|(task, _)| task), ["b", "c", "a"].map(|name| Task::Job(Key::new("team", name))));
}

#[test]
fn an_old_job_that_joins_the_queue_now_passes_nobody() {
    let mut bench = Bench::new();
    bench.see::<LocalQueue>("team", "later", json!({"spec": {"clusterQueue": "later"}}));
    let [waiting, _] = [("waiting", 5, 5), ("kept", 30, 0)].map(|(name, age, queued_for)| {
        bench.job("later", name, age);
        let [create] = bench.creates();
        bench.store(create, queued_for)
    });
    bench.steps();
    bench.open("later", 4);
    bench.admits(&waiting);
}
