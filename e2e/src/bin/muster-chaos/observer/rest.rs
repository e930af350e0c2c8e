//! What must come to hold once the faults are over: nothing is left behind, and Muster's books are the observer's.

use muster_e2e::{Change, View, kinds::*, quantity::millis};

use super::{
    Observer, Work,
    books::requests,
    quota::{Usage, add},
    settings::RESOURCES,
};

impl Observer {
    /// Why the cluster is not yet at rest with just these pieces in it, if it is not.
    pub fn unrest(&self, residents: &[&str]) -> Option<String> {
        let mut left: Vec<_> = self.works.iter().filter(|(piece, _)| !residents.contains(&piece.as_str())).collect();
        // Work that holds quota is what the rest is waiting for.
        left.sort_by_key(|(_, work)| work.charge.is_empty());
        if !left.is_empty() {
            let names: Vec<_> = left.iter().map(|(piece, _)| piece).collect();
            let stories: String = names.iter().take(3).map(|piece| self.last_words(piece)).collect();
            return Some(format!("objects are left of {names:?}{stories}"));
        }
        residents.iter().find_map(|piece| self.unrest_of(piece)).or_else(|| {
            self.settings.all(LOCAL_QUEUE).find_map(|local| {
                let queue = self.settings.get(CLUSTER_QUEUE, "", local.text("/spec/clusterQueue"))?;
                let names_it = |work: &&Work| {
                    work.namespace == local.text("/metadata/namespace")
                        && work.workload.iter().any(|it| it.text("/spec/queueName") == local.name())
                };
                let works: Vec<_> = self.works.values().filter(names_it).collect();
                [queue, local].into_iter().find_map(|queue| misstatement(queue, &works))
            })
        })
    }

    /// Why a piece neither runs nor says what it waits for, or lacks the priority of its class, if so.
    pub fn unrest_of(&self, piece: &str) -> Option<String> {
        let runs = |work: &Work| work.may_run() && requests(work.live_pods()) == work.reserved;
        let explains =
            |work: &Work| work.shows("QuotaReserved=False") && !work.shows("QuotaReserved=False/PendingEvaluation");
        let Some(workload) =
            self.works.get(piece).filter(|it| runs(it) || explains(it)).and_then(|it| it.workload.as_ref())
        else {
            return Some(format!("{piece} neither runs nor says why it waits{}", self.stories.of(piece)));
        };
        if let Some(why) = self.why_stuck(&self.works[piece]) {
            return Some(format!("{piece} is stuck: {why}{}", self.stories.of(piece)));
        }
        let value = self.settings.classes.now().get(workload.text("/spec/priorityClassRef/name"))?;
        (*value != workload.number("/spec/priority"))
            .then(|| format!("{piece} lacks the priority {value} of its class{}", self.stories.of(piece)))
    }

    pub(super) fn last_words(&self, piece: &str) -> String {
        let workload = self.work(piece).and_then(|work| work.workload.as_ref());
        let says = workload.map(|workload| format!("\n  Its Workload says {:?}", workload.message("QuotaReserved")));
        self.stories.of(piece) + &says.unwrap_or_default()
    }
}

fn misstatement(queue: &Change, works: &[&Work]) -> Option<String> {
    let admitted = works.iter().filter(|work| work.has_admission()).count() as i64;
    let mut charged = Usage::new();
    works.iter().flat_map(|work| &work.charge).for_each(|(slot, amount)| add(&mut charged, slot.clone(), *amount));
    let expected = ([works.len() as i64 - admitted, admitted, admitted], [charged.clone(), charged]);

    let counts = ["pending", "reserving", "admitted"].map(|state| queue.number(&format!("/status/{state}Workloads")));
    let sums = ["Reservation", "Usage"].map(|sum| {
        let mut usage = Usage::new();
        for flavor in queue.items(&format!("/status/flavors{sum}")) {
            for line in flavor.items("/resources").iter().filter(|line| RESOURCES.contains(&line.text("/name"))) {
                add(&mut usage, (flavor.text("/name").into(), line.text("/name").into()), millis(&line["total"]));
            }
        }
        usage
    });
    let (kind, name, stated) = (queue.kind.name, queue.name(), (counts, sums));
    if stated != expected {
        return Some(format!(
            "{kind} {name} states {stated:?} as pending, reserving, admitted, reserved and used, and not {expected:?}"
        ));
    }
    queue.shows("Active=False").then(|| format!("{kind} {name} is not active: {}", queue.message("Active")))
}
