//! Replays decisions that were recorded from Kueue. `tests/data/README.md` describes them.

use std::collections::BTreeMap;

use muster::api::kueue::{ClusterQueueSpec, CohortSpec};
use muster::api::quantity::{self, ResourceList};
use muster::engine::policy::{FairStrategies, Rules};
use muster::engine::units::{Priority, Time, WorkloadId};
use muster::engine::workload::{PodSet, Rank, Shape, Waiter};
use muster::engine::{Decision, Engine};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Case {
    id: String,
    #[serde(default)]
    fair_sharing: bool,
    cohorts: BTreeMap<String, CohortSpec>,
    cluster_queues: BTreeMap<String, ClusterQueueSpec>,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    name: String,
    cluster_queue: String,
    priority: i32,
    pod_sets: Vec<Pods>,
    expect: Answer,
}

#[derive(Deserialize)]
struct Pods {
    name: String,
    count: u32,
    requests: ResourceList,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Answer {
    admitted: bool,
    flavors: BTreeMap<String, BTreeMap<String, String>>,
    victims: BTreeMap<String, String>,
}

/// The deliberate difference, by case, step and victim. Kueue evicts in one flavor, chooses again while
/// that victim stops, evicts this workload in another flavor, and then starts in the first after all.
/// In `fair-4` it chooses differently each time because it breaks a tie between two cohorts at random.
const NEEDLESS: [(&str, &str, &str); 3] =
    [("classic-46", "w11", "w9"), ("classic-46", "w12", "w5"), ("fair-4", "w16", "w8")];

/// By case, step and victim: the recorded flavor is the one that is free while only this victim is left.
const DELETED_LATE: (&str, &str, &str) = ("fair-83", "w7", "w3");

/// How many steps gave the recorded answer, and the first that did not.
fn replay(case: &Case) -> (usize, Option<String>) {
    let mut engine =
        Engine::new(Rules { fair_sharing: case.fair_sharing.then_some(FairStrategies::Both), ..Rules::default() });
    engine.set_namespace(&Default::default(), Some(Default::default()));
    for (name, cohort) in &case.cohorts {
        engine.set_cohort(&name.as_str().into(), &cohort.to_engine());
    }
    for (name, queue) in &case.cluster_queues {
        let mut spec = queue.to_engine();
        spec.namespaces = Some(Default::default());
        for (flavor, _) in spec.groups.iter().flat_map(|group| &group.flavors) {
            engine.set_flavor(flavor, Some(Default::default()));
        }
        engine.set_queue(&name.as_str().into(), Some(spec));
    }
    for (index, step) in case.steps.iter().enumerate() {
        let (id, now) = (WorkloadId(index as u64), Time(index as i64));
        let pod_sets = step.pod_sets.iter().map(|pods| PodSet {
            name: pods.name.clone(),
            count: pods.count,
            min_count: pods.count,
            requests: quantity::requests(&pods.requests).unwrap(),
            ..Default::default()
        });
        engine.submit(Waiter {
            rank: Rank::new(Priority(step.priority), now, id),
            queue: Some(step.cluster_queue.as_str().into()),
            shape: Shape { pod_sets: pod_sets.collect(), ..Default::default() }.into(),
        });
        let (mut answer, mut late) = (Answer::default(), None);
        while let Some(decision) = engine.decide(now).pop() {
            match decision {
                Decision::Preempt { victims, .. } => {
                    for victim in victims {
                        answer
                            .victims
                            .insert(case.steps[victim.id.0 as usize].name.clone(), victim.grounds.code().into());
                        if (&*case.id, &*step.name, &*case.steps[victim.id.0 as usize].name) == DELETED_LATE {
                            late = Some(victim.id);
                        } else {
                            engine.remove(victim.id);
                        }
                    }
                }
                Decision::Admit { assignment, .. } => {
                    answer.admitted = true;
                    for (pods, grant) in step.pod_sets.iter().zip(assignment.0) {
                        let flavors =
                            grant.flavors.iter().map(|(resource, flavor)| (resource.to_string(), flavor.to_string()));
                        answer.flavors.insert(pods.name.clone(), flavors.collect());
                    }
                }
                other => panic!("{}: unexpected {other:?}", case.id),
            }
        }
        late.into_iter().for_each(|victim| engine.remove(victim));
        for (.., spared) in NEEDLESS.iter().filter(|(id, name, _)| case.id == *id && step.name == *name) {
            let evicted = answer.victims.insert((*spared).into(), step.expect.victims[*spared].clone());
            assert_eq!(evicted, None, "{spared} is evicted for nothing");
            engine.remove(WorkloadId(case.steps.iter().position(|step| step.name == *spared).unwrap() as u64));
        }
        if answer != step.expect {
            return (index, Some(format!("{} {}: got {answer:?}, recorded {:?}", case.id, step.name, step.expect)));
        }
        if !answer.admitted {
            engine.remove(id);
        }
    }
    (case.steps.len(), None)
}

#[track_caller]
fn assert_agrees(recorded: &str, steps: usize) {
    let cases = recorded.lines().map(|line| serde_json::from_str(line).unwrap());
    let (agreed, differences): (Vec<_>, Vec<_>) = cases.map(|case| replay(&case)).unzip();
    let differences: Vec<_> = differences.into_iter().flatten().collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_eq!(agreed.iter().sum::<usize>(), steps);
}

#[test]
fn gives_every_recorded_answer_but_the_needless_evictions() {
    assert_agrees(include_str!("../data/classic.jsonl"), 2982);
}

#[test]
fn so_it_does_under_fair_sharing() {
    assert_agrees(include_str!("../data/fair.jsonl"), 1757);
}
