//! What `explain` says of a manifest is what the operator then does with it.

use super::*;
use crate::support::frameworks::{JOB_SET, TASK_RUN};

#[test]
fn it_foretells_who_starts_who_waits_and_who_is_evicted() {
    let story = Story::real().never_above(8, "cpu");
    for name in ["main", "other"] {
        story.open(queue(name, 4).cohort("all").preempting().reclaiming());
    }
    let arrivals = [
        ("a", "main", "low", 3, "Starting", &[] as &[&str]),
        ("b", "main", "medium", 3, "Starting", &[]),
        ("c", "main", "low", 3, "Waiting", &[]),
        ("d", "other", "low", 2, "Starting", &[]),
        ("e", "other", "low", 2, "Preempting", &["job/a"]),
        ("f", "main", "high", 4, "Preempting", &["job/b"]),
        ("g", "other", "medium", 4, "Preempting", &["job/d", "job/e"]),
        ("h", "main", "high", 9, "Waiting", &[]),
        ("i", "other", "medium", 1, "Waiting", &[]),
    ];
    let (desk, mut all, mut foretold) = (Desk::of_admin(&story), Vec::<Work>::new(), Vec::new());
    for (name, queue, priority, cpus, state, victims) in arrivals {
        let manifest = job(name, 1, pod(cpus).grace(0)).queue(queue).priority(priority);
        let answer = desk.data(&format!("explain -f {}", desk.save(&manifest)));
        assert_eq!((answer.text("/state"), &each(&answer, "/victims", "/name")[..]), (state, victims), "{answer:#}");
        foretold.extend(victims);

        // Had asking stored it, this would be refused.
        let work = story.submit(manifest);
        match state {
            "Waiting" => assert_eq!(work.workload().waits_for(answer.text("/reason")), answer.text("/message")),
            _ => drop(work.runs(1)),
        }
        for victim in all.iter().filter(|it| victims.contains(&&*format!("job/{}", it.name))) {
            assert_mentions(
                victim.workload().once_showed("Evicted=True").message("Evicted"),
                work.workload().now().uid(),
            );
            victim.workload().waits_for("WaitingForQuota");
        }
        all.push(work);
    }
    let evicted = all.iter().flat_map(|it| vec![format!("job/{}", it.name); it.workload().times("Evicted=True")]);
    assert_eq!(Vec::from_iter(evicted), foretold.into_iter().copied().collect::<Vec<&str>>());
    assert_eq!(desk.data("explain job/d")["eviction"]["by"], json!({"namespace": story.namespace, "name": "job/g"}));
}

#[test]
fn the_change_that_it_names_lets_the_work_in() {
    let story = Story::real();
    story.open(queue("lender", 9).cohort("all"));
    let main = story.open(queue("main", 3).cohort("all").limit("borrowingLimit", 1).preempting());
    let first = story.run(job("first", 1, pod(3)).priority("medium").label("max-exec-time-seconds", "3600"), 1);
    let train = story.submit(job("train", 3, pod(1)).priority("low"));
    train.workload().waits_for("WaitingForQuota");

    let (desk, name) = (Desk::of_admin(&story), &main.name);
    assert_says(
        &desk.says("explain job/train"),
        &[
            &format!(
                "flavor default: needs 3 cpu, 1 free, 2 short under the borrowingLimit of 1 on ClusterQueue {name}"
            ),
            "number 1 in a line of 1",
            "Held by job/first 3 cpu priority 50 ends in",
            "its priority is not lower",
            "Give it a priority of 51 or more, to preempt 1 workload",
            "Ask for at most 1 pod",
            &format!("Raise the borrowingLimit of ClusterQueue {name} to 3 cpu"),
        ],
    );
    let admitted = seconds_at(first.workload().now().condition("Admitted"), "/lastTransitionTime");
    let grace = 1;
    assert_eq!(seconds_at(&desk.data("explain job/train"), "/estimatedStart"), admitted + 3600 + grace);

    let large = desk.data(&format!("explain -f {}", desk.save(&job("large", 1, pod(4)).priority("high"))));
    assert_eq!(large["state"], "Waiting");
    assert_mentions(large.text("/holders/0/message"), "larger than its queue's nominalQuota");

    let [raised, _] = queue("main", 3).cohort("all").limit("borrowingLimit", 3).manifests(&story);
    main.edit(raised.body["spec"].clone());
    let pods = train.runs(3);
    assert_says(&desk.says(&format!("explain pod/{}", pods[0].name())), &["job/train in", "was admitted"]);
}

#[test]
fn manifests_of_several_kinds_count_as_submitted_together() {
    let story = Story::real();
    let _controllers = story.stand_in_for(&[JOB_SET, TASK_RUN]);
    story.open(queue("main", 6));
    let workers = json!({"name": "workers", "template": {"spec": {"parallelism": 2, "template": pod(1).0}}});
    let steps = json!([{"name": "work", "computeResources": {"requests": {"cpu": "1"}}}]);
    let manifests = [
        manifest(TASK_RUN, "run").spec(json!({"taskSpec": {"steps": steps}})).queue("main").priority("high"),
        manifest(JOB_SET, "set").spec(json!({"replicatedJobs": [workers]})).queue("main").priority("high"),
        gang("gang", 2, pod(1)).priority("medium"),
        bare("pod", pod(2)).queue("main").priority("low"),
    ];
    let desk = Desk::of_admin(&story);
    let flags: String = manifests.iter().map(|manifest| format!(" -f {}", desk.save(manifest))).collect();
    let answer = desk.data(&format!("explain{flags}"));
    let states = Vec::from_iter(answer.items("/items").iter().map(|it| [it.text("/name"), it.text("/state")]));
    assert_eq!(
        states,
        [
            ["taskrun/run", "Starting"],
            ["jobset/set", "Starting"],
            ["podgroup/gang", "Starting"],
            ["pod/pod", "Waiting"]
        ]
    );

    let [run, set, gang, last] = manifests;
    for manifest in [run, set, gang] {
        story.submit(manifest).workload().reaches("Admitted=True");
    }
    story.submit(last).workload().waits_for("WaitingForQuota");
    assert_eq!(
        each(&desk.data("explain pod/pod"), "/holders", "/name"),
        ["jobset/set", "podgroup/gang", "taskrun/run"]
    );
    assert_eq!(desk.data("explain jobset/set")["state"], "Running");
}

#[test]
fn work_that_has_ended_is_neither_stopping_nor_waiting() {
    let story = Story::real();
    story.open(queue("main", 1));
    let done = story.run(job("done", 1, pod(1)), 1);
    done.finish();
    done.workload().reaches("Finished=True/Succeeded");
    let desk = Desk::of_admin(&story);
    assert_eq!(desk.data("explain job/done").text("/state"), "Finished");
    assert_says(&desk.says("explain"), &[&format!("Nothing waits in the namespace {}.", story.namespace)]);
}

#[test]
fn it_foretells_which_victims_come_back() {
    let story = Story::real();
    story.open(queue("main", 4).preempting());
    let [kept, lost] = ["kept", "lost"].map(|name| story.submit(gathering(name, 1)));
    story.create(replicated(DEPLOYMENT, "workers", 1, pod(1).member_of("kept")));
    story.members("lost", 0..1, &pod(1));
    story.create(replicated(DEPLOYMENT, "server", 1, pod(1)).queue("main"));
    story.submit(bare("notebook", pod(1)).queue("main"));
    story.has_pods(4, 0);

    let (desk, urgent) = (Desk::of_admin(&story), job("urgent", 1, pod(4)).priority("high"));
    let answer = desk.data(&format!("explain -f {}", desk.save(&urgent)));
    for (name, fate) in [
        ("podgroup/kept", "it queues again"),
        ("podgroup/lost", "it ends for good"),
        ("pod/notebook", "it ends for good"),
        ("pod/server-", "its pods are deleted, and any that replace them queue"),
    ] {
        let victim = answer.items("/victims").iter().find(|it| it.text("/name").starts_with(name));
        assert_eq!(victim.map(|it| it.text("/message")), Some(fate), "{name} in {answer:#}");
    }
    let urgent = story.run(urgent, 1);
    lost.reaches("PodGroupScheduled=False/NoOwner");
    urgent.finish();
    kept.runs(1);
    story.has_pods(2, 0);
}

#[test]
fn an_estimate_names_the_budget_whose_end_it_counts_on() {
    for when_spent in ["Drain", "Scavenge"] {
        let story = Story::real();
        story.open(queue("main", 2).cohort("all"));
        story.open(queue("other", 0).cohort("all"));
        let budget = story.create(story.budget("other", "2").spec(json!({"whenSpent": when_spent})));
        budget.reaches("Valid=True");
        story.run(job("borrower", 1, pod(2)).queue("other"), 1);
        story.submit(job("train", 1, pod(2))).workload().waits_for("WaitingForQuota");

        let answer = Desk::of_admin(&story).data("explain job/train");
        assert_mentions(answer.text("/startNote"), &format!("when Budget {} is spent", budget.name));
        let wait = seconds_at(&answer, "/estimatedStart") - seconds_at(&answer, "/since");
        assert!((3400..3700).contains(&wait), "{answer:#}");
    }
}

#[test]
fn an_estimate_does_not_name_a_budget_that_is_spent_already() {
    let story = Story::real();
    story.open(queue("main", 4).cohort("all"));
    story.open(queue("other", 0).cohort("all"));
    story.create(story.budget("other", "0").spec(json!({"whenSpent": "Scavenge"}))).reaches("Spent=True");
    story.run(job("first", 1, pod(2)).label("max-exec-time-seconds", "3600"), 1);
    story.run(job("scavenger", 1, pod(2)).queue("other"), 1);
    story.submit(job("train", 1, pod(4))).workload().waits_for("WaitingForQuota");
    let answer = Desk::of_admin(&story).data("explain job/train");
    assert!(answer.text("/startNote").starts_with("if work runs to its declared limits"), "{answer:#}");
}
