//! The usage of each queue and cohort since the page was started, as the moments at which it changed.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use ordered_float::OrderedFloat;
use serde_json::{Value, json};

use crate::engine::units::Time;
use crate::inspect::answers::{Node, Quota};

/// In milliseconds: how far back it goes, and how close two points may be. Together they bound its size.
const SPAN: i64 = 3 * 3600 * 1000;
const GRAIN: i64 = 5000;
const STEPS: i64 = 240;
/// The page has so many colours.
const LAYERS: usize = 6;

/// The kind and name of a node, a flavor and a resource.
type Track = [String; 4];
/// Milliseconds since the epoch, and units.
type Points = VecDeque<(i64, f64)>;

#[derive(Default)]
pub struct History(HashMap<Track, Points>);

fn track(node: &Node, flavor: &str, resource: &str) -> Track {
    [node.kind, &node.name, flavor, resource].map(String::from)
}

impl History {
    /// What is no longer in the tree is forgotten.
    pub fn record(&mut self, tree: &[Node], Time(now): Time) {
        let (mut before, mut open) = (std::mem::take(&mut self.0), Vec::from_iter(tree));
        while let Some(node) = open.pop() {
            open.extend(&node.children);
            for quota in &node.quotas {
                let track = track(node, &quota.flavor, &quota.resource);
                let mut points = before.remove(&track).unwrap_or_default();
                match points.back_mut() {
                    Some((_, used)) if *used == quota.used => {}
                    Some((at, used)) if at.div_euclid(GRAIN) == now.div_euclid(GRAIN) => *used = quota.used,
                    _ => points.push_back((now, quota.used)),
                }
                while points.get(1).is_some_and(|(at, _)| *at <= now - SPAN) {
                    points.pop_front();
                }
                points.iter_mut().take(1).for_each(|(at, _)| *at = (now - SPAN).max(*at));
                self.0.insert(track, points);
            }
        }
    }

    /// The usage of some queues at even times up to `now`. Beyond the largest few, they are summed.
    pub fn chart(&self, queues: &[&Node], quota: &Quota, Time(now): Time) -> Value {
        let all = Vec::from_iter(
            queues.iter().filter_map(|it| Some((&it.name, self.of(it, &quota.flavor, &quota.resource)?))),
        );
        let begin = all.iter().filter_map(|(_, points)| Some(points.front()?.0)).min().unwrap_or(now).min(now);
        let times = Vec::from_iter((0..=STEPS).map(|step| begin + (now - begin) * step / STEPS));
        let sample = |points: &Points| {
            let at = |time: &i64| {
                points.partition_point(|(at, _)| at <= time).checked_sub(1).map_or(0.0, |last| points[last].1)
            };
            Vec::from_iter(times.iter().map(at))
        };
        let mut layers = Vec::from_iter(all.into_iter().map(|(name, points)| (name.clone(), sample(points))));
        if layers.len() > LAYERS {
            layers.sort_by_cached_key(|(_, values)| Reverse(values.iter().copied().map(OrderedFloat).max()));
            let rest = layers.split_off(LAYERS - 1);
            let sums = (0..times.len()).map(|step| rest.iter().map(|(_, values)| values[step]).sum());
            layers.push((format!("{} others", rest.len()), sums.collect()));
        }
        json!({"times": times, "layers": Value::from_iter(layers.iter().map(|(name, values)| json!({"name": name, "values": values})))})
    }

    fn of(&self, node: &Node, flavor: &str, resource: &str) -> Option<&Points> {
        self.0.get(&track(node, flavor, resource))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_changes_only_and_no_more_than_its_span() {
        let node = |used: f64| Node {
            kind: "ClusterQueue",
            name: "main".into(),
            inactive: None,
            running: 0,
            waiting: 0,
            quotas: vec![Quota { used, ..Quota::default() }],
            children: Vec::new(),
        };
        let mut history = History::default();
        for (at, used) in [(0, 1.0), (1000, 2.0), (6000, 2.0), (11_000, 3.0)] {
            history.record(&[node(used)], Time(at));
        }
        assert_eq!(history.of(&node(0.0), "", "").unwrap(), &[(0, 2.0), (11_000, 3.0)]);
        history.record(&[node(4.0)], Time(SPAN + 20_000));
        assert_eq!(history.of(&node(0.0), "", "").unwrap(), &[(20_000, 3.0), (SPAN + 20_000, 4.0)]);
    }
}
