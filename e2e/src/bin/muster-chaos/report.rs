//! What a run has done, and the two checks that are made from the proxies' logs and not from the history.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use muster_e2e::{Replicas, proxy};

use crate::{
    edits::Edit,
    faults::Struck,
    observer::Seen,
    piece::{BYSTANDER, Sort},
    tenant::End,
};

pub struct Report {
    pub began: Instant,
    pub struck: Vec<Struck>,
    pub edits: Vec<Edit>,
    ends: BTreeMap<Sort, BTreeMap<End, usize>>,
}

impl Report {
    pub fn new() -> Self {
        Self { began: Instant::now(), struck: Vec::new(), edits: Vec::new(), ends: BTreeMap::new() }
    }

    pub fn ended(&mut self, sort: Sort, end: End) {
        *self.ends.entry(sort).or_default().entry(end).or_default() += 1;
    }

    /// How many pieces have ended, and how many faults have struck.
    pub fn progress(&self) -> (usize, usize) {
        (self.ends.values().flat_map(BTreeMap::values).sum(), self.struck.len())
    }

    pub fn print(&self, replicas: &Replicas, seen: &Seen) {
        let (ended, struck) = self.progress();
        println!("\n{ended} workloads ended in {} s:", self.began.elapsed().as_secs());
        self.ends.iter().for_each(|(sort, ends)| println!("  {:14}{ends:?}", format!("{sort:?}")));

        println!("{struck} faults struck:");
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        self.struck.iter().for_each(|struck| kinds.entry(struck.fault).or_default().push(struck.hand_over));
        for (fault, strikes) in kinds {
            let mut times: Vec<_> = strikes.iter().flatten().map(Duration::as_secs_f64).collect();
            times.sort_by(f64::total_cmp);
            let hand_over = times.last().map(|longest| {
                format!(
                    "  the standby had the Lease after {:.2} s (median), {longest:.2} s at most",
                    times[times.len() / 2]
                )
            });
            println!("  {:14}{:3}{}", format!("{fault:?}"), strikes.len(), hand_over.unwrap_or_default());
        }

        let mut edits = BTreeMap::<_, usize>::new();
        self.edits.iter().for_each(|edit| *edits.entry(edit).or_default() += 1);
        println!("{} edits were made: {edits:?}", self.edits.len());

        let calls: Vec<_> = replicas.both.iter().flat_map(|replica| replica.proxy.calls_since(self.began)).collect();
        let mut hits = BTreeMap::<_, usize>::new();
        for fault in calls.iter().filter_map(|call| call.fault) {
            let name = match fault {
                proxy::Fault::Status(code) => code.to_string(),
                proxy::Fault::LostReply => "reply lost".into(),
                proxy::Fault::Late(_) => "late".into(),
                proxy::Fault::Slow(_) => "slow".into(),
                proxy::Fault::Expired => "410".into(),
            };
            *hits.entry(name).or_default() += 1;
        }
        println!("Muster sent {} requests. The proxies spoilt these: {hits:?}", calls.len());
        println!("In the topology: {}", seen.placed);
        println!("The observer checked: {seen:?}");
    }

    pub fn check_requests(&self, replicas: &Replicas) -> Result<()> {
        for replica in &replicas.both {
            if let Some(call) = replica.writes_without_lease().first() {
                bail!("{} wrote without the Lease, {:?} into the run: {call:?}", replica.name, call.at - self.began);
            }
            if let Some(call) = replica
                .proxy
                .last(|call| call.is_act() && [&call.name, &call.body].iter().any(|text| text.contains(BYSTANDER)))
            {
                bail!("promise 6 is broken: {} wrote about work without a queue: {call:?}", replica.name);
            }
        }
        Ok(())
    }
}
