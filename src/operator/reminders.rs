//! When each notice goes out as an Event: once it has lasted a moment, and again before the API server forgets it.
//!
//! Only the task is kept, so no burst makes one drop out, and its words are those of the moment when it is sent.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::api::Uid;
use crate::engine::units::Time;
use crate::state::Task;

/// A wait that ends sooner costs no write.
const DELAY: Duration = Duration::from_secs(3);
/// The API server keeps an Event for an hour by default.
const RENEWAL: Duration = Duration::from_secs(45 * 60);
const RETRY: Duration = Duration::from_secs(30);
const GAP: Duration = Duration::from_millis(50);
/// Between two Events for all the pods of one maker.
const MAKERS_GAP: Duration = Duration::from_secs(60);

/// When it is due, and a serial number.
type Ticket = (Time, u64);
/// News goes before renewals, and namespaces take turns with it.
type Line = (IsRenewal, Arc<str>);
type IsRenewal = bool;

struct Reminder {
    gist: u64,
    is_renewal: IsRenewal,
    ticket: Ticket,
}

#[derive(Default)]
pub struct Reminders {
    all: HashMap<Task, Reminder>,
    later: BTreeMap<Ticket, Task>,
    due: BTreeMap<(Line, Ticket), Task>,
    /// The namespace that had the last turn.
    served: Arc<str>,
    opens_at: Time,
    serial: u64,
    makers: HashMap<Uid, Time>,
    /// By how many milliseconds the clock has stepped in all. The times here do not follow it.
    stepped: i64,
}

impl Reminders {
    /// Takes what there is to tell of a task now.
    pub fn note(&mut self, task: &Task, gist: Option<u64>, now: Time) {
        match (self.all.get_mut(task), gist) {
            (Some(known), Some(gist)) if known.gist == gist || !known.is_renewal => known.gist = gist,
            (_, Some(gist)) => self.plan(task, gist, false, now + DELAY),
            (Some(_), None) => self.forget(task),
            (None, None) => {}
        }
    }

    /// For one that may not have arrived.
    pub fn retry(&mut self, task: &Task, now: Time) {
        if let Some(known) = self.all.get(task) {
            self.plan(task, known.gist, false, now + RETRY);
        }
    }

    pub fn forget(&mut self, task: &Task) {
        if let Some(Reminder { is_renewal, ticket, .. }) = self.all.remove(task) {
            self.later.remove(&ticket);
            self.due.remove(&(line(task, is_renewal), ticket));
        }
    }

    fn plan(&mut self, task: &Task, gist: u64, is_renewal: IsRenewal, at: Time) {
        self.forget(task);
        self.serial += 1;
        let ticket = (at.shifted(-self.stepped), self.serial);
        self.all.insert(task.clone(), Reminder { gist, is_renewal, ticket });
        self.later.insert(ticket, task.clone());
    }

    pub fn next_at(&self) -> Option<Time> {
        let first = if self.due.is_empty() { self.later.keys().next()?.0 } else { Time::default() };
        Some(first.max(self.opens_at).shifted(self.stepped))
    }

    /// The task whose turn it is. It counts as told.
    pub fn take(&mut self, now: Time) -> Option<Task> {
        self.next_at().filter(|at| *at <= now)?;
        let steady = now.shifted(-self.stepped);
        while let Some(first) = self.later.first_entry().filter(|first| first.key().0 <= steady) {
            let (ticket, task) = first.remove_entry();
            self.due.insert((line(&task, self.all[&task].is_renewal), ticket), task);
        }
        let further = self.due.range(((false, self.served.clone()), (Time::NEVER, 0))..).next();
        let (_, task) = further.filter(|(((is_renewal, _), _), _)| !is_renewal).or(self.due.first_key_value())?;
        let task = task.clone();
        (self.served, self.opens_at) = (task.key().namespace.clone(), steady + GAP);
        self.plan(&task, self.all[&task].gist, true, now + RENEWAL);
        Some(task)
    }

    /// Whether a maker of pods is told too. It then counts as told.
    pub fn takes_maker(&mut self, maker: &Uid, now: Time) -> bool {
        let steady = now.shifted(-self.stepped);
        self.makers.retain(|_, told| *told + MAKERS_GAP > steady);
        !self.makers.contains_key(maker) && self.makers.insert(maker.clone(), steady).is_none()
    }

    pub fn follow_step(&mut self, millis: i64) {
        self.stepped += millis;
    }
}

fn line(task: &Task, is_renewal: IsRenewal) -> Line {
    (is_renewal, if is_renewal { Arc::default() } else { task.key().namespace.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Key;

    fn task(namespace: &str, number: u32) -> Task {
        Task::Workload(Key::new(namespace, &number.to_string()))
    }

    /// All that goes out until then.
    fn sent(reminders: &mut Reminders, until: Time) -> Vec<(Time, Task)> {
        let next = || reminders.next_at().filter(|at| *at <= until).map(|at| (at, reminders.take(at).unwrap()));
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn a_burst_is_told_whole_at_a_bounded_rate_and_holds_up_no_other_namespace() {
        let mut reminders = Reminders::default();
        (0..5000).for_each(|number| reminders.note(&task("busy", number), Some(1), Time(0)));
        reminders.note(&task("calm", 0), Some(1), Time(60_000));
        let first = sent(&mut reminders, Time(0) + RENEWAL);
        assert_eq!(first.len(), 5001);
        assert!(first.windows(2).all(|pair| pair[0].0 + GAP <= pair[1].0));
        assert!(first.iter().any(|(at, told)| *told == task("calm", 0) && *at <= Time(60_000) + DELAY + GAP));

        let again = sent(&mut reminders, Time(0) + 2 * RENEWAL);
        assert_eq!(again, Vec::from_iter(first.into_iter().map(|(at, task)| (at + RENEWAL, task))));
    }

    #[test]
    fn only_what_lasts_and_is_new_is_told_and_a_step_of_the_clock_puts_nothing_off() {
        let (mut reminders, work) = (Reminders::default(), task("team", 0));
        reminders.note(&work, Some(1), Time(0));
        reminders.note(&work, None, Time(2999));
        assert_eq!(reminders.next_at(), None);

        for (at, gist, told) in [(10_000, 1, 1), (20_000, 1, 0), (30_000, 2, 1)] {
            reminders.note(&work, Some(gist), Time(at));
            assert_eq!(sent(&mut reminders, Time(at + 9000)).len(), told, "at {at}");
        }
        reminders.retry(&work, Time(40_000));
        reminders.follow_step(-35_000);
        assert_eq!(reminders.next_at(), Some(Time(5000) + RETRY));
    }
}
