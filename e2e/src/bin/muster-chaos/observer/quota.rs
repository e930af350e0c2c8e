//! The arithmetic of cohort trees, with borrowing and lending limits.

use std::collections::BTreeMap;

use muster_e2e::{Change, View, quantity::millis};

use super::{Observer, Work, known::State, settings::Stop};

/// A flavor and a resource.
pub type Slot = (String, String);
/// In thousandths. A slot of which nothing is used is absent.
pub type Usage = BTreeMap<Slot, i128>;

pub fn add(usage: &mut Usage, slot: Slot, amount: i128) {
    if amount > 0 {
        *usage.entry(slot).or_default() += amount;
    }
}

pub fn amount(usage: &Usage, slot: &Slot) -> i128 {
    usage.get(slot).copied().unwrap_or_default()
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Quota {
    pub nominal: i128,
    borrowing: Option<i128>,
    lending: Option<i128>,
}

/// A ClusterQueue or a Cohort.
#[derive(Clone, PartialEq)]
pub struct Member {
    parent: String,
    pub quotas: BTreeMap<Slot, Quota>,
    pub stop: Stop,
    is_deleted: bool,
    /// Each with the flavors that it is for, if not all.
    pub checks: Vec<(String, Vec<String>)>,
}

impl Member {
    pub fn of(object: &Change) -> Self {
        let mut quotas = BTreeMap::new();
        for flavor in object.items("/spec/resourceGroups").iter().flat_map(|group| group.items("/flavors")) {
            for quota in flavor.items("/resources") {
                let [borrowing, lending] = ["borrowingLimit", "lendingLimit"]
                    .map(|limit| (!quota[limit].is_null()).then(|| millis(&quota[limit])));
                let slot = (flavor.text("/name").into(), quota.text("/name").into());
                quotas.insert(slot, Quota { nominal: millis(&quota["nominalQuota"]), borrowing, lending });
            }
        }
        let checks = object.items("/spec/admissionChecksStrategy/admissionChecks").iter().map(|check| {
            (check.text("/name").into(), check.items("/onFlavors").iter().map(|it| it.text("").into()).collect())
        });
        Self {
            parent: [object.text("/spec/cohortName"), object.text("/spec/parentName")].concat(),
            quotas,
            stop: Stop::of(object),
            is_deleted: object.is_terminating(),
            checks: checks.collect(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.stop == Stop::None && !self.is_deleted
    }
}

/// Queues and cohorts have distinct names here, and form no cycle. A cohort need not have an object.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    pub queues: &'a State<Member>,
    pub cohorts: &'a State<Member>,
}

/// One slot of a queue or cohort.
struct Cell {
    quota: Quota,
    /// Its own quota, and what its children lend it.
    pool: i128,
    /// For a cohort, what its children use beyond what they keep.
    used: i128,
}

impl Cell {
    /// What it never lends.
    fn kept(&self) -> i128 {
        self.quota.lending.map_or(0, |limit| (self.pool - limit).max(0))
    }
}

impl<'a> Tree<'a> {
    fn members(self) -> impl Iterator<Item = (&'a String, &'a Member)> {
        self.queues.iter().chain(self.cohorts)
    }

    fn get(self, name: &str) -> Option<&'a Member> {
        self.queues.get(name).or(self.cohorts.get(name))
    }

    fn parent(self, name: &str) -> Option<&'a str> {
        self.get(name).map(|member| member.parent.as_str()).filter(|parent| !parent.is_empty())
    }

    pub fn root(self, name: &'a str) -> &'a str {
        self.parent(name).map_or(name, |parent| self.root(parent))
    }

    /// All that share a root with a queue.
    pub fn kin(self, queue: &'a str) -> Vec<(&'a String, &'a Member)> {
        self.members().filter(|(name, _)| self.root(name) == self.root(queue)).collect()
    }

    fn cell(self, name: &str, slot: &Slot, usage: &State<Usage>) -> Cell {
        let quota = self.get(name).and_then(|member| member.quotas.get(slot)).copied().unwrap_or_default();
        let mut cell = Cell { quota, pool: quota.nominal, used: usage.get(name).map_or(0, |it| amount(it, slot)) };
        for (child, _) in self.members().filter(|(_, member)| member.parent == name) {
            let child = self.cell(child, slot, usage);
            cell.pool += child.pool - child.kept();
            cell.used += (child.used - child.kept()).max(0);
        }
        cell
    }

    /// The first limit that is exceeded on the way up, for as far as usage reaches.
    pub fn overdraft(self, name: &str, slot: &Slot, usage: &State<Usage>) -> Option<String> {
        let (cell, parent) = (self.cell(name, slot, usage), self.parent(name));
        let borrowing = if parent.is_some() { cell.quota.borrowing } else { Some(0) };
        if let Some(most) = borrowing.map(|limit| cell.pool + limit).filter(|most| cell.used > *most) {
            let (kind, (flavor, resource)) =
                (if self.queues.contains_key(name) { "ClusterQueue" } else { "cohort" }, slot);
            return Some(format!("{kind} {name} to {}m of {resource} in {flavor}, over {most}m", cell.used));
        }
        self.overdraft(parent.filter(|_| cell.used > cell.kept())?, slot, usage)
    }
}

impl Observer {
    /// By queue.
    pub(super) fn usage(&self) -> State<Usage> {
        self.usage_of(|_| true)
    }

    pub(super) fn usage_of(&self, counts: impl Fn(&Work) -> bool) -> State<Usage> {
        let mut usage = State::<Usage>::new();
        for work in self.works.values().filter(|work| !work.charge.is_empty() && counts(work) && !self.is_spent(work)) {
            let total = usage.entry(work.queue.clone()).or_default();
            work.charge.iter().for_each(|(slot, amount)| add(total, slot.clone(), *amount));
        }
        usage
    }

    /// An edit can leave a tree in debt, and a preemptor must then free more than it needs.
    pub(super) fn follow_debt(&mut self, may_begin: bool) {
        let (last, lasts) = self.settings.debt;
        if may_begin || lasts {
            let (tree, usage) = (self.settings.tree(), self.usage());
            let is_over =
                |(queue, own): (&String, &Usage)| own.keys().any(|it| tree.overdraft(queue, it, &usage).is_some());
            let owes = usage.iter().any(is_over);
            self.settings.debt = (if owes || lasts { self.revision } else { last }, owes);
        }
    }
}
