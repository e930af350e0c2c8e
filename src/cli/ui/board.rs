//! One look at the cluster, and the bounded part of it that a view of the page shows.

use std::cmp::Reverse;
use std::collections::HashMap;

use ordered_float::OrderedFloat;
use serde_json::{Value, json};

use super::history::History;
use super::lists::{Lists, Search, paged};
use super::tiles::{self, Choice};
use crate::inspect::answers::{Node, Overview, Quota};
use crate::inspect::filter::flatten;
use crate::inspect::map::Map;
use crate::inspect::view::View;
use crate::operator::Clock;

const QUEUES: usize = 40;
const WAITING: usize = 25;
const OTHERS: usize = 10;

pub struct Look {
    pub view: View,
    /// Without its lists.
    pub overview: Overview,
    pub lists: Lists,
    pub maps: Vec<Map>,
}

/// The parameters of a view's address. One that is absent is empty.
pub struct Address(pub HashMap<String, String>);

impl Address {
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn page(&self, name: &str) -> usize {
        self.get(name).parse().unwrap_or(0)
    }

    fn words(&self, name: &str) -> Vec<String> {
        self.get(name).split_whitespace().take(16).map(str::to_lowercase).collect()
    }
}

fn id(node: &Node) -> String {
    format!("{}/{}", node.kind, node.name)
}

pub fn draw(Look { view, overview, lists, maps }: &Look, history: &History, address: &Address) -> Value {
    let all = flatten(&overview.tree);
    let chosen = all.iter().copied().find(|it| address.get("node").split_once('/') == Some((it.kind, &it.name)));
    let search = Search {
        words: address.words("filter"),
        queue: chosen,
        kept: ["work", "focus"].map(|it| address.get(it).into()),
    };
    let [flavor, tile] = ["flavor", "tile"].map(|name| address.get(name).into());
    let mut limits =
        Vec::from_iter(overview.budgets.iter().flat_map(|budget| budget.limits.iter().map(move |it| (budget, it))));
    limits.sort_by_key(|(_, it)| Reverse(OrderedFloat(it.spent / it.hours)));
    let burns = Vec::from_iter(limits.iter().map(|(it, limit)| {
        json!({"name": it.name, "subject": it.subject, "whenSpent": it.when_spent, "start": it.period_start, "created": it.created, "fault": it.fault, "refill": it.refill, "limit": limit})
    }));
    let mut branches = Vec::new();
    let folds = Folds {
        toggled: address.get("folds").split(',').collect(),
        words: address.words("queue"),
        is_large: all.len() > QUEUES,
    };
    overview.tree.iter().for_each(|root| folds.add(&mut branches, root, 0, overview.tree.len() == 1));
    json!({
        "now": Clock::Wall.now().0,
        "lookedAt": view.now().0,
        "outage": overview.outage,
        "notes": overview.notes,
        "counts": {"waiting": lists.waiting.len(), "running": lists.running.len(), "draining": lists.draining.len()},
        "chosen": chosen.map(id),
        "tree": paged(&branches, address.page("tree"), QUEUES, |_| false),
        "chart": chosen.or(overview.tree.first()).and_then(|node| chart(node, history, address.get("quota"))),
        "map": tiles::draw(maps, &Choice { flavor, words: address.words("find"), page: address.page("sheet"), tile }),
        "budgets": paged(&burns, address.page("budgets"), OTHERS, |_| false),
        "waiting": lists.waiting.page(&search, address.page("waiting"), WAITING),
        "running": lists.running.page(&search, address.page("running"), OTHERS),
        "draining": lists.draining.page(&search, address.page("draining"), OTHERS),
        "ended": lists.ended.page(&search, address.page("ended"), OTHERS),
        "gangs": lists.gangs.page(&search, address.page("gangs"), OTHERS),
        "preemptions": lists.preemptions.page(&search, address.page("preemptions"), OTHERS),
        "unqueued": lists.unqueued.page(&search, address.page("unqueued"), OTHERS),
    })
}

/// Unless one is asked for, it is of the quota that most queues share, and then of the fullest.
fn chart(node: &Node, history: &History, asked: &str) -> Option<Value> {
    let queues = Vec::from_iter(flatten(std::slice::from_ref(node)).into_iter().filter(|it| it.kind != "Cohort"));
    let mut sharers = HashMap::<(&str, &str), usize>::new();
    queues.iter().flat_map(|it| &it.quotas).for_each(|it| *sharers.entry((&it.flavor, &it.resource)).or_default() += 1);
    let weight = |it: &&Quota| {
        let is_asked = asked.split_once('/') == Some((&it.flavor, &it.resource));
        let fullness = it.used / it.nominal.unwrap_or(it.used).max(0.001);
        (is_asked, sharers.get(&(&*it.flavor, &*it.resource)).copied(), OrderedFloat(fullness))
    };
    let quota = node.quotas.iter().rev().max_by_key(weight)?;
    let mut chart = history.chart(&queues, quota, Clock::Wall.now());
    json_patch::merge(&mut chart, &json!({"name": node.name, "quotas": node.quotas}));
    chart["quota"] = json!(quota);
    Some(chart)
}

/// Which members of the tree are in sight.
struct Folds<'a> {
    /// The cohorts that were opened or closed by hand.
    toggled: Vec<&'a str>,
    words: Vec<String>,
    /// A large tree starts with its cohorts closed, but for a sole root.
    is_large: bool,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Branch<'a> {
    kind: &'a str,
    name: &'a str,
    inactive: &'a Option<String>,
    running: u32,
    waiting: u32,
    quotas: &'a [Quota],
    depth: usize,
    /// `None` where there is nothing to open.
    is_open: Option<bool>,
}

impl Folds<'_> {
    /// A search shows what it finds, with the cohorts above that.
    fn add<'a>(&self, rows: &mut Vec<Branch<'a>>, node: &'a Node, depth: usize, is_sole: bool) {
        let (Node { kind, name, inactive, running, waiting, quotas, children }, before) = (node, rows.len());
        let by_hand = || (!self.is_large || is_sole) != self.toggled.contains(&&*id(node));
        let is_open = (!children.is_empty() && self.words.is_empty()).then(by_hand);
        rows.push(Branch { kind, name, inactive, running: *running, waiting: *waiting, quotas, depth, is_open });
        children.iter().filter(|_| is_open != Some(false)).for_each(|child| self.add(rows, child, depth + 1, false));
        if rows.len() == before + 1 && !self.words.iter().all(|word| name.contains(word)) {
            rows.pop();
        }
    }
}
