//! What must come to hold once the faults are over: nothing is left behind, and Muster's books are the observer's.

use muster_e2e::{Change, View, quantity::millis};

use super::{Observer, Work};

impl Observer {
    /// Why the cluster is not yet at rest with just these pieces in it, if it is not.
    pub fn unrest(&self, residents: &[&str]) -> Option<String> {
        let mut left: Vec<_> = self.works.iter().filter(|(piece, _)| !residents.contains(&piece.as_str())).collect();
        // Work that holds quota is what the rest is waiting for.
        left.sort_by_key(|(_, work)| work.charge() == 0);
        if !left.is_empty() {
            let names: Vec<_> = left.iter().map(|(piece, _)| piece).collect();
            let stories: String = names.iter().take(3).map(|piece| self.story(piece)).collect();
            return Some(format!("objects are left of {names:?}{stories}"));
        }
        let door_of =
            |queue: &Change| self.doors.iter().find(|(_, door)| door.text("/spec/clusterQueue") == queue.name());
        residents.iter().find_map(|piece| self.unrest_of(piece)).or_else(|| {
            self.queues.values().find_map(|queue| {
                let (namespace, door) = door_of(queue)?;
                let through_door = |work: &&Work| {
                    work.namespace == *namespace
                        && work.workload.iter().any(|it| it.text("/spec/queueName") == door.name())
                };
                let works: Vec<_> = self.works.values().filter(through_door).collect();
                [queue, door].into_iter().find_map(|queue| misstatement(queue, &works))
            })
        })
    }

    /// Why a piece neither runs nor says what it waits for, if so.
    pub fn unrest_of(&self, piece: &str) -> Option<String> {
        let runs = |work: &Work| work.may_run() && work.live == work.reserved;
        let explains =
            |work: &Work| work.shows("QuotaReserved=False") && !work.shows("QuotaReserved=False/PendingEvaluation");
        let settled = self.works.get(piece).is_some_and(|work| runs(work) || explains(work));
        (!settled).then(|| format!("{piece} neither runs nor says why it waits{}", self.story(piece)))
    }
}

fn misstatement(queue: &Change, works: &[&Work]) -> Option<String> {
    let admitted = works.iter().filter(|work| work.has_admission()).count() as i128;
    let charged = works.iter().map(|work| work.charge()).sum();
    let expected = [works.len() as i128 - admitted, admitted, admitted, charged, charged];
    let [pending, reserving, admitted] =
        ["pending", "reserving", "admitted"].map(|state| queue.number(&format!("/status/{state}Workloads")).into());
    let [reserved, used] =
        ["Reservation", "Usage"].map(|sum| millis(queue.at(&format!("/status/flavors{sum}/0/resources/0/total"))));
    let stated = [pending, reserving, admitted, reserved, used];
    (stated != expected).then(|| {
        let (kind, name) = (queue.kind.name, queue.name());
        format!(
            "{kind} {name} states {stated:?} as pending, reserving, admitted, reserved and used, and not {expected:?}"
        )
    })
}
