//! Someone who can read only their own namespace.

use super::*;

/// A user with the rights of the role muster-view, in the story's namespace alone.
pub fn tenant(story: &Story) -> Desk {
    with_rights(story, &[])
}

/// The same with further rights, each as the flags of `kubectl create role`.
pub fn with_rights(story: &Story, more: &[&str]) -> Desk {
    let kubectl = |line: &str| {
        let words = Vec::from_iter(["-n", &story.namespace].into_iter().chain(line.split(' ')));
        server().kubectl(&words)
    };
    let view = [
        "--verb=create --resource=inquiries",
        "--verb=get,list,watch --resource=workloads,localqueues,podgroups.muster.dev",
    ];
    for (at, rights) in more.iter().chain(&view).enumerate() {
        kubectl(&format!("create role role-{at} {rights}")).unwrap();
        kubectl(&format!("create rolebinding role-{at} --role=role-{at} --serviceaccount={}:default", story.namespace))
            .unwrap();
    }
    let desk = Desk::new(story, Some(kubectl("create token default").unwrap().trim()));
    wait::until("the roles are in force", || Ok(outcome(&mut desk.muster("status")).ok())).unwrap();
    desk
}

#[test]
fn a_tenant_is_told_what_an_administrator_is_but_for_the_names_of_others() {
    let (story, theirs) = (Story::real(), Story::real());
    let flavor = |name: &str, labels| {
        story.create(manifest(RESOURCE_FLAVOR, &story.global(name)).spec(json!({"nodeLabels": labels})))
    };
    let (a100, h100) = (flavor("a100", json!({"gpu": "a100"})), flavor("h100", json!({"gpu": "h100"})));
    let main = story.open(queue("main", 4).flavors(&[&a100.name, &h100.name], &[("cpu", "4")]).preempting());
    theirs.create(manifest(LOCAL_QUEUE, "main").spec(json!({"clusterQueue": main.name})));
    let on = |gpu: &str| pod(4).spec(json!({"nodeSelector": {"gpu": gpu}}));
    let limited = |name: &str, gpu: &str| {
        workload(name, 1, on(gpu)).spec(json!({"maximumExecutionTimeSeconds": 3600, "priority": 1}))
    };
    story.create(limited("own-a100", "a100")).reaches("Admitted=True");
    theirs.create(limited("secret-holder", "h100")).reaches("Admitted=True");
    theirs.create(limited("secret-waiter", "h100")).waits_for("WaitingForQuota");
    let train = story.submit(job("train", 1, on("h100")));
    train.workload().waits_for("WaitingForQuota");

    let desk = with_rights(&story, &["--verb=get,patch --resource=jobs"]);
    let parts = [
        "0 free, 4 short",
        "number 2 in a line of 2",
        "Held by work of another namespace 4 cpu",
        "(for an administrator)",
    ];
    desk.comes_to_say("explain job/train", &parts);
    let (own, whole) = (desk.data("explain job/train"), Desk::of_admin(&story).data("explain job/train"));
    assert!(
        whole["estimatedStart"].is_string() && whole["holders"][0]["name"] == "workload/secret-holder",
        "{whole:#}"
    );
    for field in ["reason", "shortfalls", "place", "estimatedStart", "commands"] {
        assert_eq!(own[field], whole[field], "{field}");
    }
    let status = desk.data("status");
    assert_eq!(
        json!([status.at("/waiting/0/place"), status.at("/waiting/0/estimatedStart")]),
        json!([own["place"], own["estimatedStart"]])
    );
    assert!(!own.to_string().contains("own-a100"), "{own:#}");
    for told in [own, status].map(|answer| answer.to_string()) {
        assert!(!told.contains("secret") && !told.contains(&format!("\"{}\"", theirs.namespace)), "{told}");
    }
    desk.follows("job/train", "Give it a priority");
    theirs.object(WORKLOAD, "secret-holder").reaches("Evicted=True/Preempted");
    let told = desk.comes_to_say("explain job/train", &["Evicts work of another namespace"]);
    assert!(!told.contains("secret"), "{told}");
}

#[test]
fn an_inquiry_is_never_stored_and_tells_nothing_to_whoever_lacks_the_uid() {
    let story = Story::real();
    story.open(queue("main", 1));
    let uid = story.create(workload("train", 1, pod(2))).reaches("QuotaReserved=False").uid().to_owned();
    let desk = tenant(&story);
    let ask_about = |entry: String, flags: &str| {
        let question = json!({"known": [entry], "explained": 1, "places": true});
        let inquiry = json!({"apiVersion": "muster.dev/v1alpha1", "kind": "Inquiry", "metadata": {"name": "a"}, "question": question});
        desk.paste(&format!("echo '{inquiry}' | kubectl create -f - {flags} 2>&1 || true"))
    };
    let ask = |uid: &str, flags: &str| ask_about(format!("{}/train/{uid}/", story.namespace), flags);
    wait::until("it is answered", || {
        Ok(ask(&uid, "--dry-run=server -o json").contains("ExceedsMaxQuota").then_some(()))
    })
    .unwrap();
    let guessed: Value = serde_json::from_str(&ask("guessed", "--dry-run=server -o json")).unwrap();
    assert_eq!(json!([guessed["answer"]["explanations"], guessed["answer"]["places"]]), json!([{}, {}]));
    assert_mentions(&ask(&uid, "-o name"), "an Inquiry is never stored");

    // A victim is told the UID of its preemptor, and may guess the rest.
    let theirs = Story::real();
    let works = [theirs.create(workload("plain", 1, pod(1))), theirs.submit(job("owned", 1, pod(1))).workload()];
    for work in works {
        let entry = format!("{}/{}/{}/", theirs.namespace, work.name, work.reaches("QuotaReserved=False").uid());
        let told: Value = serde_json::from_str(&ask_about(entry, "--dry-run=server -o json")).unwrap();
        assert_eq!(told["answer"]["explanations"], json!({}));
    }
}

#[test]
fn without_an_answer_a_tenant_gets_the_status_and_is_promised_nothing_that_it_cannot_see() {
    let story = Story::real().without_webhook();
    story.open(queue("main", 4));
    story.run(job("first", 1, pod(3)).priority("high"), 1);
    story.submit(job("train", 1, pod(2))).workload().waits_for("WaitingForQuota");
    story.object(LOCAL_QUEUE, "main").until("counts both", |it| it.number("/status/pendingWorkloads") == 1);
    let desk = tenant(&story);

    let text = desk.says("explain job/train");
    let cause = "in flavor default it needs 2 cpu and 1 is free, 1 short";
    assert_says(
        &text,
        &[cause, "Held by job/first 3 cpu priority 100", "you may not list the work of other namespaces"],
    );
    assert!(!text.contains("in a line of"), "{text}");
    assert_says(&desk.says("status -A"), &[&format!("{}/main 1 1 default cpu 3", story.namespace), "job/train"]);
    let cluster_queue = story.object(LOCAL_QUEUE, "main").now().text("/spec/clusterQueue").to_owned();
    for name in ["main".into(), format!("{}/main", story.namespace), cluster_queue] {
        assert_says(&desk.says(&format!("status --queue {name}")), &["/main 1 1 default cpu 3", "job/train"]);
    }
    assert_mentions(&desk.refuses("explain -n default"), "you may not list workloads in the namespace default");

    // It may not read priority classes either.
    let answer = desk.data(&format!("explain -f {}", desk.save(&job("next", 1, pod(1)).priority("high"))));
    let told = ["/state", "/priority", "/place", "/needs"].map(|field| answer.at(field));
    assert_eq!(json!(told), json!(["Unknown", null, null, {"cpu": "1"}]), "{answer:#}");
    let lost = desk.save(&job("lost", 1, pod(1)).queue("mian"));
    assert_says(&desk.says(&format!("explain -f {lost}")), &["would wait", "the namespace has: main"]);
}
