//! One case's namespace, nodes, flavor and queue, which all have its name, and the books of what runs there.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use kube::api::DeleteParams;
use muster_e2e::{
    Change, Client, Collection, Journal, View,
    contest::{
        Floor, Gang, Request, Seats,
        objects::{self, object},
    },
    kinds::{self, WORKLOAD},
    wait,
};
use serde_json::json;

use super::one_of;

/// A "no" counts once it has stood for this long, since it may come from a cache that lags.
const SETTLED: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    pub floor: Floor,
    /// Oldest first, all of priority 0, and booked on the floor.
    pub running: Vec<(Gang, Seats)>,
}

impl Start {
    pub fn empty(floor: Floor) -> Self {
        Self { floor, running: Vec::new() }
    }

    pub fn add(&mut self, gang: Gang, hosts: Vec<usize>) {
        let seats = vec![hosts];
        self.floor.seat(&gang, &seats).expect("a case was drawn that overbooks its nodes");
        self.running.push((gang, seats));
    }

    /// Fills every node with single pods of these sizes, which must include 1, and gives all work a random age.
    pub fn fill(&mut self, rng: &mut Rng, sizes: &[usize]) {
        for host in 0..self.floor.0.len() {
            while let free @ 1.. = self.floor.0[host].free.gpus {
                let fitting: Vec<_> = sizes.iter().copied().filter(|gpus| *gpus <= free).collect();
                self.add(Gang::of(1, one_of(rng, &fitting), Request::Unconstrained), vec![host]);
            }
        }
        rng.shuffle(&mut self.running);
    }

    /// Ends the youngest work until no more than so many GPUs are in use.
    pub fn thin_out(&mut self, gpus: usize) {
        while self.floor.gpus_in_use() > gpus
            && let Some((gang, seats)) = self.running.pop()
        {
            self.floor.vacate(&gang, &seats);
        }
    }

    /// The running work is stored as admitted, so that every contender starts from the same placements.
    pub fn build(&self, client: &Client, name: &str) -> Result<()> {
        let create = |kind, object| client.of(kind, name).create(object).map(drop);
        create(kinds::NAMESPACE, object(kinds::NAMESPACE, name, json!({})))?;
        objects::nodes(name, &self.floor).try_for_each(|node| create(kinds::NODE, node))?;
        create(kinds::RESOURCE_FLAVOR, objects::flavor(name))?;
        let queue = json!({
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": objects::resource_groups(name, self.floor.total()),
        });
        create(kinds::CLUSTER_QUEUE, object(kinds::CLUSTER_QUEUE, name, queue))?;
        create(kinds::LOCAL_QUEUE, object(kinds::LOCAL_QUEUE, name, json!({"clusterQueue": name})))?;
        for (at, (gang, seats)) in self.running.iter().enumerate() {
            create(WORKLOAD, objects::workload(&format!("w{at}"), name, 0, gang))?;
            let since = format!("{:.0}", Timestamp::now() - Duration::from_mins((self.running.len() - at) as u64));
            let conditions = ["QuotaReserved", "Admitted"].map(|kind| {
                json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": since})
            });
            let status = json!({"admission": objects::admission(name, gang, seats), "conditions": conditions});
            client.of(WORKLOAD, name).patch_status(&format!("w{at}"), status)?;
        }
        Ok(())
    }
}

pub struct Corner<'a> {
    pub name: &'a str,
    pub floor: Floor,
    /// By the number in their names.
    pub running: BTreeMap<usize, (Gang, Seats)>,
    /// The GPUs of all work that has been evicted.
    pub evicted: usize,
    submitted: usize,
    workloads: Collection,
    journal: Journal,
    /// How much of the journal has been acted on.
    read: usize,
}

pub enum Verdict {
    Started,
    Misplaced(anyhow::Error),
    /// With the controller's reason.
    Held(String),
}

impl Verdict {
    pub fn must_start(self) -> Result<()> {
        match self {
            Self::Started => Ok(()),
            Self::Misplaced(fault) => Err(fault),
            Self::Held(reason) => anyhow::bail!("work that has a placement is held: {reason}"),
        }
    }
}

impl<'a> Corner<'a> {
    /// Waits until the controller knows what runs.
    pub fn enter(client: &Client, name: &'a str, start: &Start) -> Result<Self> {
        let (journal, submitted) = (Journal::start(client, name, &[WORKLOAD])?, start.running.len());
        wait::until("the queue is active", || {
            let queue = client.of(kinds::CLUSTER_QUEUE, "").get(name)?;
            Ok(queue.filter(|it| it.shows("Active=True") && it.number("/status/admittedWorkloads") == submitted as i64))
        })?;
        let (floor, running) = (start.floor.clone(), start.running.iter().cloned().enumerate().collect());
        Ok(Self { name, floor, running, evicted: 0, submitted, workloads: client.of(WORKLOAD, name), journal, read: 0 })
    }

    /// Ends whatever is evicted, until the gang is admitted or plainly will not be.
    pub fn submit(&mut self, gang: &Gang, priority: i32) -> Result<Verdict> {
        let (number, name) = (self.submitted, format!("w{}", self.submitted));
        self.submitted += 1;
        self.workloads.create(objects::workload(&name, self.name, priority, gang))?;
        let mut refusal: Option<String> = None;
        while let Some(change) = self.next_change(refusal.is_some())? {
            let changed = change.name()[1..].parse()?;
            if changed == number && change.shows("Admitted=True") {
                let seats = objects::seats(self.name, &change);
                let seats = seats.and_then(|seats| self.floor.seat(gang, &seats).map(|()| seats));
                return Ok(match seats.with_context(|| format!("{name} is misplaced")) {
                    Ok(seats) => {
                        self.running.insert(number, (gang.clone(), seats));
                        Verdict::Started
                    }
                    Err(fault) => Verdict::Misplaced(fault),
                });
            } else if changed == number && change.shows("QuotaReserved=False") {
                refusal = Some(change.message("QuotaReserved").into());
            } else if let Some((victim, _)) = self.running.get(&changed).filter(|_| change.shows("Evicted=True")) {
                self.evicted += victim.total().gpus;
                self.end(changed)?;
            }
        }
        Ok(Verdict::Held(refusal.unwrap_or_default()))
    }

    pub fn end(&mut self, number: usize) -> Result<()> {
        let (gang, seats) = self.running.remove(&number).with_context(|| format!("w{number} does not run"))?;
        self.floor.vacate(&gang, &seats);
        self.workloads.delete(&format!("w{number}"), &DeleteParams::default())
    }

    fn next_change(&mut self, may_settle: bool) -> Result<Option<Change>> {
        let began = Instant::now();
        let next = self.journal.until("the controller decides", |history| {
            let next = history.of(WORKLOAD).nth(self.read).cloned();
            (next.is_some() || (may_settle && began.elapsed() >= SETTLED)).then_some(next)
        })?;
        self.read += usize::from(next.is_some());
        Ok(next)
    }
}
