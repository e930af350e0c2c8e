//! The promises, checked after every step of seeded random stories, without and with each policy.
//!
//! A failure prints the seeds and the shortest story. `MUSTER_SEEDS=100..5000` plays other seeds.

mod checker;
mod policies;
mod settling;
mod story;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use muster::engine::Decision;
use policies::Policy;
use story::Story;

use crate::support::*;

const STEPS: usize = 50;

fn seeds(usually: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("MUSTER_SEEDS") else { return 0..usually };
    let (from, to) = seeds.split_once("..").expect("MUSTER_SEEDS is a range, such as 0..100");
    from.parse().unwrap()..to.parse().unwrap()
}

/// `check` returns how many cases it could judge, so that a promise cannot pass for want of them.
fn in_every_story<Check: FnMut(&mut Story) -> usize>(checker_for: impl Fn(u64, &'static [Policy]) -> Check) {
    in_stories(seeds(25), &[], &checker_for);
    for on in policies::CHOICES {
        in_stories(seeds(6 + on.len() as u64), on, &checker_for);
    }
}

fn in_stories<Check: FnMut(&mut Story) -> usize>(
    seeds: Range<u64>,
    on: &'static [Policy],
    checker_for: &impl Fn(u64, &'static [Policy]) -> Check,
) {
    let mut judged = 0;
    let mut failures = Vec::new();
    for seed in seeds.clone() {
        let (mut story, mut check) = (Story::new(seed, on), checker_for(seed, on));
        let play = || {
            for _ in 0..STEPS {
                story.cluster.history = Some(Vec::new());
                story.step();
                judged += check(&mut story);
            }
        };
        if catch_unwind(AssertUnwindSafe(play)).is_err() {
            failures.push((seed, story.log));
        }
    }
    if let Some((seed, log)) = failures.iter().min_by_key(|(_, log)| log.len()) {
        let all: Vec<_> = failures.iter().map(|(seed, _)| seed).collect();
        panic!("seeds {all:?} fail under {on:?}. The shortest story is that of {seed}:\n{}", log.join("\n"));
    }
    assert!(judged >= seeds.count() / 4, "only {judged} cases were judged under {on:?}");
}

fn decisions(story: &Story) -> &[(World, Decision)] {
    story.cluster.history.as_deref().unwrap_or_default()
}

fn in_every_decision(check: fn(&World, &Decision) -> bool) {
    in_every_story(|_, _| |story| decisions(story).iter().filter(|(world, decision)| check(world, decision)).count());
}

#[test]
fn quota_is_real() {
    in_every_decision(checker::quota_is_real);
}

#[test]
fn gangs_are_whole() {
    in_every_decision(checker::gang_is_whole);
}

/// Over all decisions in the cluster's history. Returns for how many preemptions each victim was proved needed.
fn check_evictions(cluster: &Cluster) -> usize {
    let (history, last) = (cluster.history.as_deref().unwrap_or_default(), &cluster.world);
    let afterwards = history.iter().skip(1).map(|(world, _)| world).chain([last]);
    let judged = history.iter().zip(afterwards).filter(|((world, decision), after)| {
        checker::claims_are_respected(world, decision, &last.claims);
        let Decision::Preempt { id, .. } = decision else { return false };
        checker::victims_are_needed(world, decision, after.claims.get(id))
    });
    checker::claims_are_redeemed(last);
    judged.count()
}

#[test]
fn no_eviction_is_wasted() {
    in_every_story(|_, _| |story| check_evictions(&story.cluster));
}

#[test]
fn a_claim_is_dropped_only_for_an_edit_an_overdue_victim_a_job_in_waves_or_lost_nodes() {
    in_every_story(|_, _| {
        let mut seen = 0;
        move |story| {
            let events = &story.log[std::mem::replace(&mut seen, story.log.len())..];
            let edits = ["queue ", "cohort ", "ResourceQuota ", "flavor ", "class "];
            let mut excused = events.iter().any(|line| edits.iter().any(|edit| line.starts_with(edit)));
            for (world, decision) in decisions(story) {
                match decision {
                    Decision::Overdue { .. } | Decision::Admit { in_waves: Some(_), .. } => excused = true,
                    Decision::Unclaim { id } | Decision::Preempt { id, .. }
                        if checker::needs_nodes(&world.work[id]) => {}
                    Decision::Unclaim { id } | Decision::Preempt { id, .. } if world.claims.contains_key(id) => {
                        assert!(excused, "{} loses its claim", world.work[id].job.name);
                    }
                    _ => {}
                }
            }
            story.cluster.world.claims.len()
        }
    });
}

#[test]
fn no_victim_is_evicted_before_its_minimum_runtime() {
    in_stories(seeds(25), &[Policy::FairSharing, Policy::MinRuntime], &|_, _| {
        |story: &mut Story| decisions(story).iter().map(|(world, it)| checker::protection_is_kept(world, it)).sum()
    });
}

#[test]
fn the_api_is_the_only_state() {
    in_every_story(|_, _| {
        |story| {
            let Cluster { world, now, .. } = &story.cluster;
            // Berths, and who has taken over a claim already, are in memory only.
            if checker::keeps_nodes(world) || story.log.iter().any(|line| line.contains("takes over")) {
                return 0;
            }
            let mut successor = world.load();
            assert_eq!(successor.decide(*now), [], "a new engine decides what the old one did not");
            for (id, work) in &world.work {
                assert_eq!(successor.claim_of(*id), world.claims.get(id), "the claim of {}", work.job.name);
            }
            1
        }
    });
}

#[test]
fn waiting_has_a_reason() {
    let check = |_, _| |story: &mut Story| checker::waiting_has_a_reason(&story.cluster.world, &story.cluster.engine);
    in_every_story(check);
    // Here a queue that would rather preempt has too few victims in one flavor, and room to borrow in the other.
    in_stories(62..63, &[Policy::Usage], &check);
}

#[test]
fn evictions_stop_at_the_end_of_every_story() {
    in_every_story(|_, _| {
        let mut steps = 0;
        move |story| {
            steps += 1;
            if steps == STEPS {
                settling::come_to_rest(&mut story.cluster, &mut story.log);
                checker::quota_is_owned(&story.cluster.world);
            }
            usize::from(steps == STEPS)
        }
    });
}

#[test]
fn damage_stays_local() {
    in_every_story(|seed, on| {
        let (mut damaged, mut steps) = (Story::new(seed, on), 0);
        damaged.cluster.history = None;
        move |healthy| {
            // Broken queues may have their reasons redone at other times, which must not move the clock.
            damaged.step_until(healthy.cluster.now);
            assert_eq!(damaged.log, healthy.log);
            steps += 1;
            if steps % 10 == 1 {
                break_things(&mut damaged.cluster, steps);
            }
            decisions(healthy).len()
        }
    });
}

fn break_things(cluster: &mut Cluster, round: usize) {
    let [ring, looped, flavorless, greedy] =
        ["ring", "looped", "flavorless", "greedy"].map(|it| format!("{it}{round}"));
    cluster.set_cohort(&ring, cohort(Some(&ring), 100));
    cluster.set_queue(queue(&looped, 100).under(&ring));
    cluster.set_queue(queue_of(&flavorless, &[("missing", "cpu=100")]).under("root").strict());
    cluster.set_queue(queue(&greedy, 0).under("root").strict().preempting());
    for (queue, cpu) in [(looped.as_str(), 1), (&flavorless, 1), ("nowhere", 1), (&greedy, i64::MAX)] {
        assert_eq!(cluster.submit(job(&format!("in-{queue}"), queue, cpu).pods(3).priority(100)), NOTHING);
    }
}
