use super::*;

fn claiming(workload: &Value) -> Value {
    showing(workload, "muster.dev/QuotaClaimed=True/Preempting", "")
}

fn evict(script: Script, victim: &Value) -> Script {
    script.put(WORKLOAD, &showing(&admitted(victim), "Evicted=True/Preempted", "For (UID: Workload-p)"))
}

#[test]
fn an_eviction_is_wasted() {
    let [small, large, peer, far] = [("a", "s", 1, 0), ("a", "l", 2, 0), ("a", "e", 1, 9), ("c", "f", 1, 0)]
        .map(|(q, name, n, p)| workload(q, name, n, p));
    let preemptor = workload("a", "p", 2, 9);
    let running = || Script::new().admit(&small).admit(&large).admit(&peer).admit(&far);
    let claimed = || running().put(WORKLOAD, &claiming(&preemptor));

    evict(running(), &small).breaks(3, "for nobody");
    evict(claimed(), &peer).breaks(3, "no higher priority");
    evict(claimed(), &far).breaks(3, "no share");
    evict(evict(claimed(), &small), &large).breaks(3, "1000m could be spared");
    evict(evict(claimed(), &large).leader("second"), &small).breaks(3, "could be spared");
    evict(claimed(), &small).put(WORKLOAD, &preemptor).breaks(3, "lost its claim");
    evict(claimed(), &large).leader("second").put(WORKLOAD, &preemptor).breaks(3, "lost its claim");

    // The leader that decided may not know of the deletion yet, but the next one must.
    let deleted = || claimed().remove(WORKLOAD, &preemptor);
    evict(deleted(), &small).holds();
    evict(deleted().leader("second"), &small).breaks(3, "deleted before this leader");
}

#[test]
fn only_an_edit_of_its_own_tree_or_a_long_drain_excuses_a_lost_claim() {
    let (victim, preemptor) = (workload("a", "v", 2, 0), workload("a", "p", 2, 9));
    let evicting = || evict(Script::new().admit(&victim).put(WORKLOAD, &claiming(&preemptor)), &victim);
    let give_up = |script: Script| script.put(WORKLOAD, &preemptor);
    give_up(evicting().put(CLUSTER_QUEUE, &queue("b", "all", 1))).holds();
    give_up(evicting().remove(LOCAL_QUEUE, &local_queue("a"))).holds();
    give_up(Script { now: Duration::from_secs(10), ..evicting() }).holds();
    give_up(evicting().put(CLUSTER_QUEUE, &queue("c", "", 1))).breaks(3, "lost its claim");
    give_up(evicting().remove(LOCAL_QUEUE, &local_queue("b"))).breaks(3, "lost its claim");
}

#[test]
fn a_preemptor_frees_more_than_it_needs_only_to_pay_a_debt() {
    let victims = ["v", "w"].map(|name| workload("c", name, 2, 0));
    let both_go = |cpus| {
        let script = Script::new().admit(&victims[0]).admit(&victims[1]);
        let script = script.put(CLUSTER_QUEUE, &acknowledged(&queue("c", "", cpus)));
        victims.iter().fold(script.put(WORKLOAD, &claiming(&workload("c", "p", 2, 9))), evict)
    };
    both_go(2).holds();
    both_go(5).breaks(3, "could be spared");
}

#[test]
fn a_debt_that_ended_before_the_claim_was_stored_may_have_been_counted() {
    let ([first, second, third], preemptor) =
        (["u", "v", "w"].map(|name| workload("c", name, 2, 0)), workload("c", "p", 2, 9));
    let script = Script::new().put(CLUSTER_QUEUE, &queue("c", "", 6)).admit(&first).admit(&second).admit(&third);
    let in_debt = script.put(CLUSTER_QUEUE, &acknowledged(&queue("c", "", 4))).put(WORKLOAD, &preemptor);
    let mut noted = preemptor.clone();
    noted["metadata"]["annotations"] = json!({"muster.dev/memo": "claim"});
    let waits = showing(&noted, "QuotaReserved=False/WaitingForPreemptedWorkloads", "2 must go");
    let claimed = in_debt
        .put(WORKLOAD, &showing(&admitted(&third), "Finished=True/Succeeded", ""))
        .put(WORKLOAD, &noted)
        .put(WORKLOAD, &claiming(&waits));
    [first, second].iter().fold(claimed, evict).holds();
}

#[test]
fn work_of_one_class_is_set_against_itself() {
    let classed = |name, priority| with(&workload("a", name, 1, priority), "/spec/priorityClassRef/name", "high");
    let script = Script::new().admit(&classed("v", 5)).put(WORKLOAD, &claiming(&classed("p", 9)));
    evict(script, &classed("v", 5)).breaks(3, "no higher priority");
}
