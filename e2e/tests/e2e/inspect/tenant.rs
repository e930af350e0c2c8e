//! Someone who can read only their own namespace.

use muster_e2e::wait;

use super::*;

/// A user with the rights of the role muster-view, in the story's namespace alone.
pub fn tenant(story: &Story) -> Desk {
    let kubectl = |line: &str| {
        let words = Vec::from_iter(["-n", &story.namespace].into_iter().chain(line.split(' ')));
        server().kubectl(&words)
    };
    kubectl("create role reader --verb=get,list,watch --resource=workloads,localqueues,podgroups.muster.dev").unwrap();
    kubectl(&format!("create rolebinding reader --role=reader --serviceaccount={}:default", story.namespace)).unwrap();
    let desk = Desk::new(story, Some(kubectl("create token default").unwrap().trim()));
    wait::until("the role is in force", || Ok(outcome(&mut desk.muster("status")).ok())).unwrap();
    desk
}

#[test]
fn a_tenant_learns_what_blocks_its_work_and_is_promised_nothing_that_it_cannot_see() {
    let story = Story::real();
    story.open(queue("main", 4));
    story.run(job("first", 1, pod(3)).priority("high"), 1);
    story.submit(job("train", 1, pod(2))).workload().waits_for("WaitingForQuota");
    story.object(LOCAL_QUEUE, "main").until("counts both", |it| it.number("/status/pendingWorkloads") == 1);
    let desk = tenant(&story);

    assert_says(
        &desk.says("explain job/train"),
        &[
            "in flavor default it needs 2 cpu and 1 is free, 1 short",
            "number 1 in a line of 1 that you can see",
            "Held by job/first 3 cpu priority 100",
            "you may not list the work of other namespaces",
        ],
    );
    assert_says(&desk.says("status -A"), &[&format!("{}/main 1 1 default cpu 3", story.namespace), "job/train"]);
    assert_mentions(&desk.refuses("explain -n default"), "you may not list workloads in the namespace default");

    // It may not read priority classes either.
    let answer = desk.data(&format!("explain -f {}", desk.save(&job("next", 1, pod(1)).priority("high"))));
    let told = ["/state", "/priority", "/place", "/needs"].map(|field| answer.at(field));
    assert_eq!(json!(told), json!(["Unknown", null, null, {"cpu": "1"}]), "{answer:#}");
    let lost = desk.save(&job("lost", 1, pod(1)).queue("mian"));
    assert_says(&desk.says(&format!("explain -f {lost}")), &["would wait", "the namespace has: main"]);
}
