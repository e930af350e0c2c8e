//! The kinds of fault, the order in which they come, and how each strikes the leader.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;
use fastrand::Rng;
use muster_e2e::{
    ApiServer, Replica, Replicas,
    proxy::{Call, Fault as Injected},
};

use crate::{
    piece::{Piece, weighted},
    tenant::Tenant,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Conflicts,
    Throttling,
    ServerErrors,
    RefusedPod,
    LostReplies,
    LateWrites,
    SlowWrites,
    LaggingWatch,
    BrokenWatch,
    ExpiredWatch,
    CutOff,
    Kill,
    Terminate,
    Freeze,
    BothKilled,
    ApiRestart,
}

/// Those that stop all work for seconds are the rarer ones.
const WEIGHTS: [(Fault, u32); 16] = [
    (Fault::Conflicts, 7),
    (Fault::Throttling, 7),
    (Fault::ServerErrors, 7),
    (Fault::RefusedPod, 5),
    (Fault::LostReplies, 13),
    (Fault::LateWrites, 10),
    (Fault::SlowWrites, 7),
    (Fault::LaggingWatch, 11),
    (Fault::BrokenWatch, 6),
    (Fault::ExpiredWatch, 7),
    (Fault::CutOff, 3),
    (Fault::Kill, 6),
    (Fault::Terminate, 6),
    (Fault::Freeze, 3),
    (Fault::BothKilled, 1),
    (Fault::ApiRestart, 1),
];

const WATCHES: [(&str, u32); 8] = [
    ("workloads", 6),
    ("pods", 6),
    ("jobs", 4),
    ("podgroups", 4),
    ("resourcequotas", 2),
    ("clusterqueues", 2),
    ("localqueues", 1),
    ("nodes", 1),
];

/// One of each kind first, so that a short run has them all.
pub fn plan(rng: &mut Rng, count: u32) -> Vec<Fault> {
    let mut each = WEIGHTS.map(|(fault, _)| fault);
    rng.shuffle(&mut each);
    each.into_iter().chain(std::iter::repeat_with(|| weighted(rng, &WEIGHTS))).take(count as usize).collect()
}

/// What a fault came to.
pub struct Struck {
    pub fault: Fault,
    /// How long after it the standby had the Lease.
    pub hand_over: Option<Duration>,
}

pub struct Saboteur<'a> {
    pub server: &'a ApiServer,
    pub replicas: &'a Replicas<'a>,
    pub tenant: &'a Tenant<'a>,
    pub lease: Duration,
    pub rng: Rng,
}

impl Saboteur<'_> {
    /// Returns once both replicas run again. Faults of requests and watches go on, and overlap the next ones,
    /// or lie in wait until that replica leads again.
    pub fn strike(&mut self, fault: Fault, number: usize) -> Result<Struck> {
        let [leader, standby] = self.replicas.roles()?;
        let (proxy, rng) = (&leader.proxy, &mut self.rng);
        // Every fault draws the same numbers, so that the seed fixes them whatever the kinds.
        let (times, watch, pause) =
            (rng.usize(3..=20), weighted(rng, &WATCHES), Duration::from_millis(rng.u64(500..3000)));
        // A leader leaves a third of its lease for its last writes to land.
        let delay = (self.lease / 4).mul_f64(rng.f64());
        // Most writes are to Workloads, so a fault that took the next few would seldom meet another.
        let aim = weighted(rng, &[("", 4), ("pods", 2), ("jobs", 1), ("podgroups", 1)]);
        let writes = move |call: &Call| call.is_write() && (aim.is_empty() || call.resource == aim);
        let requests = move |call: &Call| !is_startup_check(call) && (aim.is_empty() || call.resource == aim);
        let times = if aim.is_empty() { times } else { times / 3 };

        let mut struck = Struck { fault, hand_over: None };
        let began = Instant::now();
        let taken_over = || standby.leads_after(began).map(|at| Some(at - began));
        match fault {
            Fault::Conflicts => proxy.inject(Injected::Status(409), times, writes),
            Fault::Throttling => proxy.inject(Injected::Status(429), times, requests),
            Fault::ServerErrors => proxy.inject(Injected::Status(500), times, requests),
            Fault::RefusedPod => proxy.inject(Injected::Status(403), 1, is_second_pod),
            Fault::LostReplies => proxy.inject(Injected::LostReply, times, writes),
            Fault::LateWrites => proxy.inject(Injected::Late(delay), times, writes),
            Fault::SlowWrites => proxy.inject(Injected::Slow(delay), times, writes),
            Fault::LaggingWatch => proxy.stall_watches(watch, pause),
            Fault::BrokenWatch => proxy.break_watches(watch),
            Fault::ExpiredWatch => proxy.expire_watches(watch),
            Fault::CutOff => {
                proxy.set_cut_off(true);
                struck.hand_over = taken_over()?;
                proxy.set_cut_off(false);
            }
            Fault::Freeze => {
                leader.set_frozen(true)?;
                struck.hand_over = taken_over()?;
                sleep(delay);
                leader.set_frozen(false)?;
            }
            Fault::Kill | Fault::Terminate => {
                if fault == Fault::Kill { leader.kill() } else { leader.terminate() }?;
                struck.hand_over = taken_over()?;
                leader.start()?;
            }
            Fault::BothKilled => {
                self.replicas.both.iter().try_for_each(Replica::kill)?;
                self.tenant.see_through(&Piece::bystander(&format!("of-outage-{number}")))?;
                self.replicas.both.iter().try_for_each(Replica::start)?;
            }
            Fault::ApiRestart => self.server.restart()?,
        }
        Ok(struck)
    }
}

/// Refusing this one leaves a start half done.
fn is_second_pod(call: &Call) -> bool {
    call.creates("pods") && call.body.contains(r#""muster.dev/index":"1""#)
}

/// A process that cannot reach the API server as it starts exits by design, and is left to its kubelet.
fn is_startup_check(call: &Call) -> bool {
    call.query.split('&').any(|parameter| parameter == "limit=1") || call.resource == "selfsubjectreviews"
}
