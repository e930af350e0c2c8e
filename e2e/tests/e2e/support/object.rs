//! One object of a story: changing it, waiting on its present, and asking about its past.

use muster_e2e::{Change, wait};

use super::*;

pub struct Object<'s> {
    pub(super) story: &'s Story,
    pub(super) kind: Kind,
    pub name: String,
}

impl Object<'_> {
    #[track_caller]
    pub fn now(&self) -> Value {
        self.story.all(self.kind).get(&self.name).unwrap().expect("the object is gone")
    }

    /// Waits until the object exists and satisfies `holds`, and returns it.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut last = None;
        let found = wait::until(&self.describe(what), || {
            last = self.story.all(self.kind).get(&self.name)?;
            Ok(last.clone().filter(&holds))
        });
        match found {
            Ok(object) => object,
            Err(error) => panic!("{error:#}; its status is {:#}", last.unwrap_or_default()["status"]),
        }
    }

    /// Waits for a condition, written `Type=Status` or `Type=Status/Reason`.
    #[track_caller]
    pub fn reaches(&self, pattern: &str) -> Value {
        self.until(&format!("shows {pattern}"), |object| object.shows(pattern))
    }

    #[track_caller]
    pub fn reaches_phase(&self, phase: &str) -> Value {
        self.until(&format!("is {phase}"), |object| object.phase() == phase)
    }

    /// Waits until a Workload waits for `reason`, and returns the message.
    #[track_caller]
    pub fn waits_for(&self, reason: &str) -> String {
        self.reaches(&format!("QuotaReserved=False/{reason}")).message("QuotaReserved").into()
    }

    /// Waits until a Workload is admitted, and returns the thousandths of `resource` that it holds.
    #[track_caller]
    pub fn charge(&self, resource: &str) -> i128 {
        let workload = self.reaches("Admitted=True");
        let assignments = workload.items("/status/admission/podSetAssignments").iter();
        assignments.map(|assignment| millis(&assignment["resourceUsage"][resource])).sum()
    }

    /// Waits until a queue's status shows so many whole units of its first resource reserved.
    #[track_caller]
    pub fn reserves(&self, amount: i128) -> Value {
        self.until(&format!("reserves {amount}"), |queue| {
            let total = queue.at("/status/flavorsReservation/0/resources/0/total");
            !total.is_null() && millis(total) == amount * 1000
        })
    }

    /// Waits for the first version that satisfies `holds`, however briefly it lasted.
    #[track_caller]
    pub fn once(&self, what: &str, holds: impl Fn(&Change) -> bool) -> Change {
        let matches = |change: &Change| change.name() == self.name && holds(change);
        self.story.journal.first(&self.describe(what), self.kind, matches).unwrap()
    }

    #[track_caller]
    pub fn once_showed(&self, pattern: &str) -> Change {
        self.once(&format!("has shown {pattern}"), |change| change.shows(pattern))
    }

    /// Every version so far, oldest first.
    #[track_caller]
    pub fn versions(&self) -> Vec<Change> {
        self.story.history().of(self.kind).filter(|change| change.name() == self.name).cloned().collect()
    }

    /// How many times a condition has come to hold.
    #[track_caller]
    pub fn times(&self, pattern: &str) -> usize {
        let mut held: Vec<_> = self.versions().iter().map(|version| version.shows(pattern)).collect();
        held.dedup();
        held.into_iter().filter(|&held| held).count()
    }

    /// Waits for a Warning Event about this object.
    #[track_caller]
    pub fn is_warned(&self, reason: &str) {
        wait::until(&self.describe(&format!("has the warning {reason}")), || {
            Ok(self.story.all(EVENT).list("")?.into_iter().find(|event| {
                ["/type", "/reason", "/involvedObject/kind", "/involvedObject/name"].map(|field| event.text(field))
                    == ["Warning", reason, self.kind.name, &self.name]
            }))
        })
        .unwrap();
    }

    #[track_caller]
    pub fn edit(&self, spec: Value) {
        self.try_edit(spec).unwrap();
    }

    pub fn try_edit(&self, spec: Value) -> anyhow::Result<()> {
        let patched = self.story.all(self.kind).patch(&self.name, &json!({"spec": spec}))?;
        anyhow::ensure!(patched.is_some(), self.describe("is gone"));
        Ok(())
    }

    #[track_caller]
    pub fn delete(&self, how: &DeleteParams) {
        self.story.all(self.kind).delete(&self.name, how).unwrap();
    }

    #[track_caller]
    pub fn disappears(&self) {
        let gone = || Ok(self.story.all(self.kind).get(&self.name)?.is_none().then_some(()));
        wait::until(&self.describe("is gone"), gone).unwrap();
    }

    pub(super) fn describe(&self, what: &str) -> String {
        format!("{} {} {what}", self.kind.name, self.name)
    }
}
