//! A scope in which changes are tried on the settled book. They are undone when it ends.

use std::ops::Deref;

use super::books::{Books, Charge};
use super::decision::Victim;
use super::placement::PodsOnNode;
use super::quota::{self, PoolId, QuotaTree, Slot};
use super::units::{Amount, Book, Sign, Tally, WorkloadId};

enum Change<'a> {
    Work(WorkloadId),
    Charge(&'a Charge),
    Quota(PoolId, Slot, Amount),
    Nominal(PoolId, Slot, Amount),
    Pods(Vec<PodsOnNode>),
}

pub struct Trial<'a> {
    books: &'a mut Books,
    made: Vec<(Sign, Change<'a>)>,
}

impl<'a> Trial<'a> {
    pub fn new(books: &'a mut Books) -> Self {
        Self { books, made: Vec::new() }
    }

    /// A scope within this one.
    pub fn scope(&mut self) -> Trial<'_> {
        Trial::new(self.books)
    }

    /// A scope in which these victims are gone.
    pub fn without(&mut self, victims: &[Victim]) -> Trial<'_> {
        let mut scope = self.scope();
        victims.iter().for_each(|victim| scope.work(Sign::Remove, victim.id));
        scope
    }

    /// A scope in which a queue uses so much more.
    pub fn with(&mut self, queue: PoolId, usage: &Tally<Slot>) -> Trial<'_> {
        let mut scope = self.scope();
        scope.quota(Sign::Add, queue, usage);
        scope
    }

    /// Has work that is on the books leave with its pods, or come back.
    pub fn work(&mut self, sign: Sign, id: WorkloadId) {
        self.make(sign, Change::Work(id));
    }

    pub fn charge(&mut self, sign: Sign, charge: &'a Charge) {
        self.make(sign, Change::Charge(charge));
    }

    pub fn pods(&mut self, sign: Sign, on_nodes: &[PodsOnNode]) {
        self.make(sign, Change::Pods(on_nodes.to_vec()));
    }

    pub fn quota(&mut self, sign: Sign, queue: PoolId, usage: &Tally<Slot>) {
        usage.iter().for_each(|(slot, amount)| self.make(sign, Change::Quota(queue, *slot, amount)));
    }

    /// Gives a queue more nominal quota, in both books.
    pub fn endow(&mut self, queue: PoolId, more: &Tally<Slot>) {
        more.iter().for_each(|(slot, amount)| self.make(Sign::Add, Change::Nominal(queue, *slot, amount)));
    }

    /// Lets `play` use the quota of these children of `root` as if none were taken. The books that it sees have no tree.
    pub fn while_empty<T>(
        &mut self,
        root: PoolId,
        sides: &[PoolId],
        play: impl FnOnce(&Books, &mut QuotaTree) -> T,
    ) -> T {
        let mut tree = std::mem::take(&mut self.books.ledger.tree);
        let result = tree.while_empty(root, sides, |tree| play(self.books, tree));
        self.books.ledger.tree = tree;
        result
    }

    /// Brings the order of borrowers up to date.
    pub fn rank(&mut self) {
        quota::rank(&mut self.books.ledger.tree);
    }

    /// A change that takes back the last one leaves nothing to undo.
    fn make(&mut self, sign: Sign, change: Change<'a>) {
        self.apply(sign, &change);
        match (self.made.last(), &change) {
            (Some((last, Change::Work(other))), Change::Work(id)) if other == id && *last != sign => {
                _ = self.made.pop()
            }
            _ => self.made.push((sign, change)),
        }
    }

    fn apply(&mut self, sign: Sign, change: &Change) {
        match *change {
            Change::Pods(ref on_nodes) => self.books.ledger.nodes.post(Book::Settled, sign, on_nodes),
            Change::Nominal(queue, slot, it) => self.books.ledger.tree.endow(queue, slot, sign.of(it)),
            Change::Work(id) => self.books.settle(sign, id),
            Change::Charge(charge) => self.books.ledger.post(Book::Settled, sign, charge),
            Change::Quota(queue, slot, it) => self.books.ledger.tree.charge(Book::Settled, queue, slot, sign.of(it)),
        }
    }
}

impl Deref for Trial<'_> {
    type Target = Books;

    fn deref(&self) -> &Books {
        self.books
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        while let Some((sign, change)) = self.made.pop() {
            self.apply(sign.opposite(), &change);
        }
    }
}
