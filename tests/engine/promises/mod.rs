//! The promises, checked after every step of seeded random stories, without and with each policy.
//!
//! Each story is played once, for all properties. A failure prints the seeds and the shortest story.
//! `MUSTER_SEEDS=100..5000` plays other seeds, and `--nocapture` shows how much was judged.

mod checker;
mod churn;
mod domains;
mod policies;
mod settling;
mod story;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use muster::engine::Decision;
use policies::Policy;
use story::Story;

use crate::support::*;

const STEPS: usize = 50;

/// Follows one story step by step. It returns how many cases it could judge, so that a promise cannot pass for want of them.
type Check = Box<dyn FnMut(&mut Story) -> usize>;
/// Makes the check for the story of a seed.
type Property = fn(u64, &'static [Policy]) -> Check;

/// Each is a test of the same name.
macro_rules! properties {
    ($($name:ident: $property:expr,)*) => {
        const PROPERTIES: &[(&str, Property)] = &[$((stringify!($name), $property)),*];
        $(#[test]
        fn $name() {
            let at = PROPERTIES.iter().position(|(name, _)| *name == stringify!($name)).unwrap();
            assert_kept(FINDINGS.iter().map(|findings| &findings[at]));
        })*
    };
}

properties! {
    quota_is_real: |_, _| in_every_decision(checker::quota_is_real),
    gangs_are_whole: |_, _| in_every_decision(checker::gang_is_whole),
    pods_keep_to_their_domains: |_, _| in_every_decision(domains::are_kept),
    no_eviction_is_wasted: |_, _| Box::new(|story| check_evictions(&story.cluster)),
    a_claim_is_dropped_only_for_an_edit_an_overdue_victim_a_job_in_waves_or_lost_nodes: |_, _| claims_are_kept(),
    the_api_is_the_only_state: a_new_engine_agrees,
    waiting_has_a_reason: |_, _| Box::new(|Story { cluster, .. }| checker::waiting_has_a_reason(&cluster.world, &cluster.engine)),
    damage_stays_local: damage_changes_nothing,
    // It plays the story on, and so comes last.
    evictions_stop_at_the_end_of_every_story: |_, _| evictions_stop(),
}

fn all_properties() -> Vec<Property> {
    PROPERTIES.iter().map(|(_, property)| *property).collect()
}

/// By set of policies and by property.
static FINDINGS: LazyLock<Vec<Vec<Finding>>> = LazyLock::new(|| {
    let sets = policies::CHOICES.into_iter().chain(policies::ON_NODES).chain(policies::IN_HASTE);
    let under_policies = sets.map(|on| (seeds(6 + on.len() as u64), on));
    let all = [(seeds(25), &[][..])].into_iter().chain(under_policies);
    all.map(|(seeds, on)| play(seeds, on, &all_properties())).collect()
});

/// How one property fared under one set of policies.
#[derive(Clone)]
struct Finding {
    on: &'static [Policy],
    stories: usize,
    judged: usize,
    /// The seed and the story, which ends with the fault.
    failures: Vec<(u64, Vec<String>)>,
}

fn assert_kept<'a>(findings: impl IntoIterator<Item = &'a Finding>) {
    let mut faults = Vec::new();
    for Finding { on, stories, judged, failures } in findings {
        println!("{judged} cases were judged in {stories} stories under {on:?}");
        if let Some((seed, log)) = failures.iter().min_by_key(|(_, log)| log.len()) {
            let (all, log) = (Vec::from_iter(failures.iter().map(|(seed, _)| seed)), log.join("\n"));
            faults.push(format!("seeds {all:?} fail under {on:?}. The shortest story is that of {seed}:\n{log}"));
        } else if *judged < stories / 4 {
            faults.push(format!("only {judged} cases were judged under {on:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

/// A story, how things stand at its end, and the fault.
fn told(log: &[String], cluster: &Cluster, fault: &str) -> Vec<String> {
    log.iter().cloned().chain(cluster.describe()).chain([fault.into()]).collect()
}

/// The error is the message of its panic.
fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().copied().unwrap_or_default().into(),
    })
}

/// A story that cannot be played on fails every property.
fn play(seeds: Range<u64>, on: &'static [Policy], properties: &[Property]) -> Vec<Finding> {
    let blank = Finding { on, stories: seeds.clone().count(), judged: 0, failures: Vec::new() };
    let mut findings = vec![blank; properties.len()];
    for seed in seeds {
        let mut story = Story::new(seed, on);
        let mut open = Vec::from_iter(properties.iter().map(|property| property(seed, on)).zip(&mut findings));
        for _ in 0..STEPS {
            story.cluster.history = Some(Vec::new());
            let played = attempt(|| story.step());
            open.retain_mut(|(check, finding)| {
                let outcome = played.clone().and_then(|()| attempt(|| check(&mut story)));
                match &outcome {
                    Ok(judged) => finding.judged += judged,
                    Err(fault) => finding.failures.push((seed, told(&story.log, &story.cluster, fault))),
                }
                outcome.is_ok()
            });
            if open.is_empty() {
                break;
            }
        }
    }
    findings
}

#[test]
fn no_victim_is_evicted_before_its_minimum_runtime() {
    let property: Property = |_, _| {
        Box::new(|story| decisions(story).iter().map(|(world, it)| checker::protection_is_kept(world, it)).sum())
    };
    assert_kept(&play(seeds(25), &[Policy::FairSharing, Policy::MinRuntime], &[property]));
}

#[test]
fn the_promises_are_kept_in_the_rare_stories() {
    let stories: [(u64, &[Policy]); 15] = [
        // A queue that would rather preempt has too few victims in one flavor, and room to borrow in the other.
        (62, &[Policy::Usage]),
        // Room that is kept for a deferred preemption looks like room that drains.
        (8, &[Policy::MinRuntime]),
        // A protection ends while work counts on draining room.
        (2119, &[Policy::MinRuntime]),
        // A claim is dropped, and a gang of another tree can have its nodes.
        (1549, &[Policy::FairSharing]),
        // An arrival counts on draining room, and leaves a gang short of quota.
        (2822, &[]),
        // The broken queues are the only rivals of a cohort.
        (3132, &[Policy::FairSharing]),
        // A ResourceQuota is lowered under a claim.
        (463, &[]),
        // The engine sees a new victim, or a new order of LocalQueues, at its next look.
        (734, &[Policy::Backfill]),
        (507, &[Policy::Usage]),
        // Work could borrow what is kept for a StrictFIFO head, and has quota of its own.
        (3213, &[]),
        (3585, &[]),
        (4772, &[Policy::MinRuntime]),
        // Work behind a claimant would end before a reserved start, but only if it started now.
        (3713, &[Policy::Backfill]),
        // The work whose wait let a claimant evict is deleted.
        (3816, &[Policy::Wait]),
        // Pods that are sent to a rack have room there that is free, and some that drains.
        (219, &[Policy::Topology]),
    ];
    for (seed, on) in stories {
        assert_kept(&play(seed..seed + 1, on, &all_properties()));
    }
}

fn decisions(story: &Story) -> &[(World, Decision)] {
    story.cluster.history.as_deref().unwrap_or_default()
}

fn in_every_decision(check: fn(&World, &Decision) -> bool) -> Check {
    Box::new(move |story| decisions(story).iter().filter(|(world, decision)| check(world, decision)).count())
}

/// Over all decisions in the cluster's history. Returns for how many preemptions each victim was proved needed.
fn check_evictions(cluster: &Cluster) -> usize {
    let (history, last) = (cluster.history.as_deref().unwrap_or_default(), &cluster.world);
    let judged = history.iter().filter(|(world, decision)| {
        checker::claims_are_respected(world, decision, &last.claims);
        domains::moves_are_allowed(world, decision);
        checker::victims_are_needed(world, decision)
    });
    checker::claims_are_redeemed(last, false);
    judged.count()
}

fn claims_are_kept() -> Check {
    // Those that had such a cause, and wait a moment for their room to come back.
    let (mut seen, mut crowded) = (0, Vec::new());
    Box::new(move |story| {
        let events = &story.log[std::mem::replace(&mut seen, story.log.len())..];
        let edits = ["queue ", "cohort ", "ResourceQuota ", "flavor ", "class "];
        let mut excused = events.iter().any(|line| edits.iter().any(|edit| line.starts_with(edit)));
        for (world, decision) in decisions(story) {
            match decision {
                Decision::Overdue { .. } | Decision::Admit { in_waves: Some(_), .. } => excused = true,
                Decision::Unclaim { id } | Decision::Preempt { id, .. } if checker::needs_nodes(&world.work[id]) => {}
                Decision::Unclaim { id } | Decision::Preempt { id, .. } if world.claims.contains_key(id) => {
                    assert!(excused || crowded.contains(id), "{} loses its claim", world.work[id].job.name);
                }
                _ => {}
            }
        }
        let world = &story.cluster.world;
        let had_cause = world.claims.keys().copied().filter(|id| excused || crowded.contains(id));
        crowded = had_cause.filter(|id| checker::is_crowded(world, *id)).collect();
        world.claims.len()
    })
}

fn a_new_engine_agrees(seed: u64, on: &'static [Policy]) -> Check {
    let (mut steps, mut has_takers) = (0, false);
    Box::new(move |story| {
        let Cluster { world, now, .. } = &story.cluster;
        steps += 1;
        has_takers |= decisions(story).iter().any(|(_, it)| matches!(it, Decision::TakeOver { .. }));
        // The nodes of released gangs, and who has taken over a claim already, are in memory only.
        if checker::keeps_nodes(world) || has_takers {
            return 0;
        }
        let mut successor = world.load();
        let decisions = successor.decide(*now);
        // Decay can reorder LocalQueues between two looks. Then the old engine must decide the same at its next.
        if !decisions.is_empty() && on.contains(&Policy::Usage) {
            let mut twin = Story::new(seed, on);
            (0..steps).for_each(|_| twin.step());
            twin.cluster.look_again();
            assert_eq!(decisions, twin.cluster.engine.decide(*now), "a new engine decides otherwise");
            return 1;
        }
        assert_eq!(decisions, [], "a new engine decides what the old one did not");
        for (id, work) in &world.work {
            assert_eq!(successor.claim_of(*id), world.claims.get(id), "the claim of {}", work.job.name);
        }
        1
    })
}

fn evictions_stop() -> Check {
    let mut steps = 0;
    Box::new(move |story| {
        steps += 1;
        if steps == STEPS {
            story.cluster.history = None;
            settling::come_to_rest(&mut story.cluster, &mut story.log);
            checker::quota_is_owned(&story.cluster.world);
        }
        usize::from(steps == STEPS)
    })
}

/// Broken work makes the engine look at other work more often. That can bring forward what it would have seen a moment
/// later: the victims that a start gives to others, or a new order of LocalQueues. So stories that part are played
/// again with neither lag, and then must not.
fn damage_changes_nothing(seed: u64, on: &'static [Policy]) -> Check {
    let (mut damaged, mut steps) = (Some(Story::new(seed, on)), 0);
    Box::new(move |healthy| {
        steps += 1;
        if damaged.take_if(|damaged| !keeps_up(damaged, healthy, steps)).is_some() {
            let [mut healthy, mut damaged] = [(); 2].map(|()| Story::new(seed, on));
            let looks = if on.contains(&Policy::Usage) || on.contains(&Policy::Topology) {
                Looks::EverySecondToo
            } else {
                Looks::AfterEachStart
            };
            (healthy.cluster.looks, damaged.cluster.looks) = (looks, looks);
            for steps in 1..=STEPS {
                let known = healthy.log.len();
                healthy.step();
                let is_same = keeps_up(&mut damaged, &healthy, steps);
                assert!(is_same, "{:?} becomes {:?}", &healthy.log[known..], &damaged.log[known..]);
            }
        }
        decisions(healthy).len()
    })
}

/// Plays the same step beside broken things, and says whether the same happened.
fn keeps_up(damaged: &mut Story, healthy: &Story, steps: usize) -> bool {
    // Broken queues may have their reasons redone at other times, which must not move the clock.
    damaged.step_until(healthy.cluster.now);
    if steps % 10 == 1 {
        damaged.log.extend(break_things(&mut damaged.cluster, steps));
    }
    damaged.log == healthy.log
}

/// Returns the decisions that it leads to.
fn break_things(cluster: &mut Cluster, round: usize) -> Vec<String> {
    let [ring, looped, flavorless, greedy] =
        ["ring", "looped", "flavorless", "greedy"].map(|it| format!("{it}{round}"));
    cluster.set_cohort(&ring, cohort(Some(&ring), 100));
    cluster.set_queue(queue(&looped, 100).under(&ring));
    cluster.set_queue(queue_of(&flavorless, &[("missing", "cpu=100")]).under("root").strict());
    cluster.set_queue(queue(&greedy, 0).under("root").strict().preempting());
    let work = [(looped.as_str(), 1), (&flavorless, 1), ("nowhere", 1), (&greedy, i64::MAX)].into_iter();
    work.flat_map(|(queue, cpu)| cluster.submit(job(&format!("in-{queue}"), queue, cpu).pods(3).priority(100)))
        .collect()
}
