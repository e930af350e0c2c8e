//! The stored form of a pod set's domains, in which what they have in common is written once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::placement::{Assigned, Domains, HOSTNAME};

const MOST_IN_A_SLICE: usize = 100_000;

/// More than any cluster has pods. Each takes memory, whatever the size of its text.
const MOST_PODS: u64 = 1_000_000;

/// The domains of its pods, in the order of their ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TopologyAssignment {
    /// The node labels that name a domain: the hostname alone, or else all levels.
    #[schemars(length(min = 1, max = 16))]
    levels: Vec<String>,
    /// Runs of domains, to be read one after another.
    #[schemars(length(max = 1000))]
    slices: Vec<Run>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Run {
    #[schemars(range(min = 1))]
    domain_count: u32,
    /// One for each level.
    #[schemars(length(min = 1, max = 16))]
    values_per_level: Vec<Each<String, Spelling>>,
    pod_counts: Each<u32, Vec<u32>>,
}

/// Exactly one of the two is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Each<One, Many> {
    /// The same for all domains of the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    universal: Option<One>,
    /// One for each domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    individual: Option<Many>,
}

/// Each value is the prefix, its root and the suffix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Spelling {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    prefix: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    suffix: String,
    #[schemars(length(min = 1, max = MOST_IN_A_SLICE))]
    roots: Vec<String>,
}

impl<One, Many> Each<One, Many> {
    /// For at least one value.
    fn of<T: PartialEq + Copy + Into<One>>(values: Vec<T>, many: impl FnOnce(Vec<T>) -> Many) -> Self {
        match values.iter().all(|value| *value == values[0]) {
            true => Self { universal: Some(values[0].into()), individual: None },
            false => Self { universal: None, individual: Some(many(values)) },
        }
    }
}

impl Spelling {
    /// Label values are ASCII.
    fn of(values: Vec<&str>) -> Self {
        let (first, shortest) = (values[0], values.iter().map(|value| value.len()).min().unwrap_or(0));
        let shared = |most: usize, is_same: &dyn Fn(&str, usize) -> bool| {
            (0..most).take_while(|at| values.iter().all(|value| value.is_ascii() && is_same(value, *at))).count()
        };
        let start = shared(shortest, &|value, at| value.as_bytes()[at] == first.as_bytes()[at]);
        let end = shared(shortest - start, &|value, at| value.bytes().nth_back(at) == first.bytes().nth_back(at));
        let roots = values.iter().map(|value| value[start..value.len() - end].into()).collect();
        Self { prefix: first[..start].into(), suffix: first[first.len() - end..].into(), roots }
    }
}

impl TopologyAssignment {
    /// `None` if there are no domains yet.
    pub fn of(Domains { levels, entries }: &Domains) -> Option<Self> {
        let run = |entries: &[Assigned]| {
            let values =
                |level| Each::of(entries.iter().map(|it| String::as_str(&it.values[level])).collect(), Spelling::of);
            Run {
                domain_count: entries.len() as u32,
                values_per_level: (0..levels.len()).map(values).collect(),
                pod_counts: Each::of(entries.iter().map(|entry| entry.count).collect(), |counts| counts),
            }
        };
        (!entries.is_empty())
            .then(|| Self { levels: levels.clone(), slices: entries.chunks(MOST_IN_A_SLICE).map(run).collect() })
    }

    pub fn ends_in_hosts(&self) -> bool {
        self.levels.last().is_some_and(|level| level == HOSTNAME)
    }

    /// With all its pods still to come.
    pub fn to_engine(&self) -> Result<Domains, &'static str> {
        let (mut domains, mut pods) = (Domains { levels: self.levels.clone(), entries: Vec::new() }, 0);
        for Run { domain_count, values_per_level, pod_counts } in &self.slices {
            let all = *domain_count as usize;
            let is_one_of_two =
                |is_universal: bool, many: Option<usize>| many.map_or(is_universal, |it| !is_universal && it == all);
            let is_whole = |it: &Each<String, Spelling>| {
                is_one_of_two(it.universal.is_some(), it.individual.as_ref().map(|it| it.roots.len()))
            };
            if values_per_level.len() != self.levels.len() {
                return Err("valuesPerLevel must have one entry for each level");
            } else if !values_per_level.iter().all(is_whole)
                || !is_one_of_two(pod_counts.universal.is_some(), pod_counts.individual.as_ref().map(Vec::len))
            {
                return Err("values and pod counts must be either universal, or individual for each of domainCount");
            }
            for at in 0..all {
                let value = |each: &Each<String, Spelling>| match &each.individual {
                    Some(Spelling { prefix, suffix, roots }) => [prefix.as_str(), &roots[at], suffix].concat(),
                    None => each.universal.clone().unwrap_or_default(),
                };
                let count = pod_counts.individual.as_ref().map(|all| all[at]).or(pod_counts.universal).unwrap_or(0);
                pods += u64::from(count);
                if count == 0 || pods > MOST_PODS {
                    return Err("each domain must have a pod, and all together at most a million");
                }
                domains.entries.push(Assigned {
                    values: values_per_level.iter().map(value).collect(),
                    count,
                    vacant: count,
                });
            }
        }
        Ok(domains)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(slices: Value) -> Result<Vec<(String, u32)>, &'static str> {
        let stored = TopologyAssignment::deserialize(json!({"levels": ["host"], "slices": slices})).unwrap();
        Ok(stored.to_engine()?.entries.into_iter().map(|entry| (entry.values.concat(), entry.count)).collect())
    }

    #[test]
    fn any_split_into_runs_is_read_and_a_malformed_one_is_not() {
        let run = |count, values: Value, pods: Value| json!({"domainCount": count, "valuesPerLevel": [values], "podCounts": pods});
        let two = json!({"individual": {"prefix": "gpu-", "suffix": ".lab", "roots": ["a7", ""]}});
        let runs = json!([
            run(2, two.clone(), json!({"individual": [4, 2]})),
            run(1, json!({"universal": "x"}), json!({"universal": 3}))
        ]);
        assert_eq!(read(runs), Ok(vec![("gpu-a7.lab".into(), 4), ("gpu-.lab".into(), 2), ("x".into(), 3)]));
        for bad in [
            run(3, two.clone(), json!({"universal": 1})),
            run(2, two.clone(), json!({"individual": [1]})),
            run(2, two.clone(), json!({"universal": 0})),
            run(2, two, json!({})),
            run(i32::MAX, json!({"universal": "x"}), json!({"universal": 1000})),
        ] {
            assert!(read(json!([bad])).is_err(), "{bad}");
        }
    }

    #[test]
    fn what_is_written_is_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut domains = Domains { levels: vec!["block".into(), "rack".into()], entries: Vec::new() };
            for _ in 0..random.usize(1..5) {
                let values = [(); 2].map(|()| (0..random.usize(0..4)).map(|_| random.char('a'..='b')).collect());
                let count = random.u32(1..3);
                domains.push(&values, count, count);
            }
            assert_eq!(TopologyAssignment::of(&domains).unwrap().to_engine(), Ok(domains));
        }
    }
}
