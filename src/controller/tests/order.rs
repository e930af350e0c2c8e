//! The order of work whose Workloads are stored in another order than it came in.

use super::*;
use crate::api::builtin::Job;
use crate::api::keys;
use crate::api::meta::Stamp;

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 4}}}]}})
}

fn ago(bench: &Bench, seconds: u64) -> Stamp {
    (bench.operator.world.now - Duration::from_secs(seconds)).into()
}

impl Bench {
    fn job(&mut self, queue: &str, name: &str, age: u64) {
        let metadata = json!({"labels": {keys::QUEUE_NAME: queue}, "creationTimestamp": ago(self, age)});
        self.see::<Job>("team", name, json!({"metadata": metadata, "spec": {"suspend": true, "template": template()}}));
    }

    /// The creates that go out now, and stay unanswered.
    fn creates<const N: usize>(&mut self) -> [(Task, Step); N] {
        self.operator.think();
        let steps = std::iter::from_fn(|| self.operator.next_step());
        Vec::from_iter(steps.filter(|(_, step)| step.creates().is_some())).try_into().unwrap()
    }

    /// Shows the Workload of a create, and returns its name.
    fn store(&mut self, (task, step): (Task, Step), age: u64) -> String {
        let order = step.creates().unwrap();
        let (name, mut workload) = (order.key.name.to_string(), order.workload.clone());
        workload["spec"]["podSets"][0]["template"] = template();
        workload["metadata"]["creationTimestamp"] = json!(ago(self, age));
        self.see::<Workload>("team", &name, workload);
        self.operator.finish(task, step, Ok(None));
        name
    }

    fn wait(&mut self, seconds: u64) {
        self.operator.world.now = self.operator.world.now + Duration::from_secs(seconds);
    }

    #[track_caller]
    fn admits(&mut self, name: &str) {
        assert!(self.only_write(name)["admission"].is_object());
    }
}

/// The create of the first of two Jobs is under way, and the second has the Workload of this name.
fn overtaken(queue_of_second: &str) -> (Bench, (Task, Step), String) {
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
fn a_create_that_is_refused_or_too_late_holds_up_nothing() {
    for failure in [Failure::Refused("a policy says no".into()), Failure::Stale("its Job is gone".into())] {
        let (mut bench, (task, step), second) = overtaken("main");
        assert_eq!(bench.writes(Ok(())), []);
        bench.operator.finish(task, step, Err(failure));
        bench.admits(&second);
    }
}

#[test]
fn a_create_that_keeps_failing_holds_up_its_queue_once_for_five_seconds() {
    let (mut bench, (task, step), second) = overtaken("main");
    let failure = Failure::Unknown("a webhook is down".into());
    let began = bench.operator.world.now;
    bench.operator.finish(task, step, Err(failure.clone()));
    for _ in 0..5 {
        assert_eq!(bench.writes(Err(failure.clone())), []);
        assert_eq!(bench.operator.world.intake.next_deadline(), Some(began + Duration::from_secs(5)));
        bench.wait(1);
    }
    let writes = bench.writes(Err(failure));
    assert_eq!(Vec::from_iter(writes.into_iter().map(|(name, _)| name)), [second]);
    assert_eq!(bench.operator.world.intake.next_deadline(), None);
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
fn a_job_gains_a_minute_at_most_by_being_older_than_its_workload() {
    for (waited, is_passed) in [(59, true), (61, false)] {
        let mut bench = Bench::new();
        bench.job("later", "waiting", waited);
        let [create] = bench.creates();
        let waiting = bench.store(create, waited);
        bench.job("later", "kept", 900);
        let [create] = bench.creates();
        let kept = bench.store(create, 0);
        bench.operator.think();
        bench.open("later", 4);
        bench.admits(if is_passed { &kept } else { &waiting });
    }
}
