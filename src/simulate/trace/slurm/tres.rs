//! Makes pods of a list such as `cpu=16,gres/gpu=4,mem=64G,node=2`. Slurm states what all nodes have together.

use std::collections::{BTreeMap, BTreeSet};

use super::site::Site;
use crate::api::quantity::MOST_RESOURCES;
use crate::engine::units::{Amount, ResourceName};
use crate::simulate::spelling::quoted;
use crate::simulate::trace::jobs::{MOST_POD_SETS, Pods};

/// They measure a job, and are nothing that it holds.
const MEASURES: [&str; 7] = ["billing", "energy", "node", "pages", "vmem", "gres/gpumem", "gres/gpuutil"];

pub type Tres = BTreeMap<String, Amount>;

/// What found no counterpart in the configurations.
#[derive(Default)]
pub struct Unmatched {
    pub resources: BTreeSet<String>,
    pub types: BTreeSet<String>,
    /// Whether any job got a device of some type.
    pub has_types: bool,
}

/// Slurm's `K`, `M` and `G` are powers of 1024, in counts as in sizes. Memory without a unit is in MiB.
pub fn amount(text: &str, is_memory: bool) -> Option<Amount> {
    let unit = match text.chars().next_back()? {
        'K' | 'M' | 'G' | 'T' | 'P' => "i",
        _ if is_memory => "Mi",
        _ => "",
    };
    let amount: Amount = format!("{text}{unit}").parse().ok()?;
    (amount >= Amount::ZERO).then(|| amount.ceil_to_unit())
}

pub fn read(text: &str) -> Result<Tres, String> {
    let each = text.split(',').enumerate().map(|(at, entry)| {
        let (name, value) = entry.split_once('=').filter(|_| at < MOST_RESOURCES)?;
        let name = name.trim().to_lowercase();
        amount(&value.trim().to_uppercase(), name == "mem").map(|amount| (name, amount))
    });
    each.collect::<Option<_>>().ok_or_else(|| "is not a list such as cpu=8,gres/gpu=1,mem=32G,node=1".into())
}

/// A pod for each node. Where an amount does not divide, the first pods take one more.
pub fn pods(
    held: &Tres,
    asked: &Tres,
    nodes: u32,
    site: &Site,
    unmatched: &mut Unmatched,
) -> Result<Vec<Pods>, String> {
    let mut totals: BTreeMap<&str, Amount> = BTreeMap::new();
    for (name, amount) in held.iter().filter(|(name, _)| !MEASURES.contains(&name.as_str())) {
        // A site may count devices by type alone, or by type and in all.
        match name.split_once(':').filter(|_| name.starts_with("gres/")) {
            Some((all, _)) if held.contains_key(all) => {}
            typed => {
                let total = totals.entry(typed.map_or(name, |(all, _)| all)).or_default();
                *total = *total + *amount;
            }
        }
    }
    let mut shares: Vec<(ResourceName, i128, u32)> = Vec::new();
    for (name, total) in totals.into_iter().filter(|(_, total)| *total > Amount::ZERO) {
        let several =
            |all: Vec<&str>| format!("has {name}, which may be {}; pass --map {name}={}", all.join(" or "), all[0]);
        let Some(resource) = site.resource(name).map_err(several)? else {
            unmatched.resources.insert(quoted(name));
            continue;
        };
        let (units, all) = (total.millis() / 1000, i128::from(nodes));
        // A byte more or less is not worth a pod set.
        let over = if name == "mem" { 0 } else { (units % all) as u32 };
        shares.push((resource.as_str().into(), units / all, over));
    }
    let is_typed = |name: &&String| name.starts_with("gres/") && name.contains(':');
    unmatched.has_types |= held.keys().any(|name| is_typed(&name));
    let mut flavors = Vec::new();
    for name in asked.keys().filter(is_typed) {
        match site.flavor(name) {
            Some(flavor) => flavors.push(flavor),
            None => _ = unmatched.types.insert(quoted(name)),
        }
    }
    let ends = BTreeSet::from_iter(shares.iter().map(|(.., over)| *over).chain([0, nodes]));
    if ends.len() > MOST_POD_SETS {
        return Err(format!("would make pods of more than {MOST_POD_SETS} sizes"));
    }
    let set = |(from, to): (&u32, &u32)| {
        let each = shares.iter().map(|(name, each, over)| (name.clone(), each + i128::from(from < over)));
        let requests = each.filter(|(_, each)| *each > 0).map(|(name, each)| (name, Amount::from_millis(each * 1000)));
        Pods { count: to - from, requests: requests.collect(), flavors: flavors.clone(), ..Pods::default() }
    };
    Ok(ends.iter().zip(ends.iter().skip(1)).map(set).collect())
}
