//! The `PodsReady` condition, and the timeouts for admitted work whose pods do not come up.

use std::time::Duration;

use super::observed::Observed;
use super::standing::shape;
use super::transitions::{Edit, Eviction};
use crate::api::condition::Truth;
use crate::api::kueue::conditions::{ADMITTED, PODS_READY};
use crate::controller::owner::Progress;
use crate::controller::pods::count;
use crate::controller::world::World;
use crate::engine::units::Time;

const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

fn progress(observed: &Observed) -> Option<Progress> {
    observed.owner.as_ref()?.progress.filter(|_| observed.object.body.status.conditions.holds(ADMITTED))
}

/// When it is given up on, and why, unless its pods come up first.
pub fn timeout(world: &World, observed: &Observed) -> Option<(Time, String)> {
    let Progress { ready, of, bind_within } = progress(observed).filter(|progress| progress.ready < progress.of)?;
    let conditions = &observed.object.body.status.conditions;
    let unready = conditions.get(PODS_READY).filter(|condition| condition.status == Truth::False)?;
    let since = unready.last_transition_time.max(conditions.get(ADMITTED)?.last_transition_time).time();
    let sets = observed.object.body.spec.pod_sets.iter().enumerate();
    let needed: u32 = sets.map(|(index, set)| observed.most(index, set)).sum();
    let bound = count(observed.live.iter().filter(|pod| pod.body.node.is_some()));
    let patience = world.settings.pods_ready_timeout;
    let (limit, message) = match bind_within.map(|limit| limit.min(world.settings.max_schedule_timeout)) {
        Some(limit) if bound < needed && limit <= patience => {
            (limit, format!("{bound} of {needed} pods were bound to nodes"))
        }
        // The pods of a Job that runs in waves are never all ready.
        None if shape(world, observed).is_ok_and(|shape| world.engine.runs_in_waves(&shape)) => return None,
        _ => (patience, format!("{ready} of {of} pods were ready")),
    };
    Some((since + limit + Duration::from_secs(1), format!("{message} after {} s", limit.as_secs())))
}

/// An eviction with a pause that doubles each time.
pub fn give_up(world: &World, observed: &Observed, message: String) -> Eviction {
    let earlier = observed.object.body.status.requeue_state.as_ref().and_then(|state| state.count).unwrap_or(0);
    let pause = world
        .settings
        .requeue_backoff
        .saturating_mul(1 << earlier.min(20))
        .min(LONGEST_BACKOFF.max(world.settings.requeue_backoff));
    Eviction::RolledBack { until: Some((world.now + pause).ceil_second()), message }
}

impl Edit {
    pub fn report_readiness(&mut self, observed: &Observed) {
        let Some(Progress { ready, of, .. }) = observed.owner.as_ref().and_then(|owner| owner.progress) else { return };
        let has_started = self.status.conditions.get(PODS_READY).is_some_and(|before| before.reason != "WaitForStart");
        let has_lapsed = self.status.conditions.get(PODS_READY).is_some_and(|before| before.reason.contains("Recover"));
        match (ready >= of && progress(observed).is_some(), has_started) {
            (true, _) => self.set(
                PODS_READY,
                true,
                if has_lapsed { "Recovered" } else { "Started" },
                "All its pods are ready or have succeeded",
            ),
            (false, true) => self.set(PODS_READY, false, "WaitForRecovery", "One of its pods is no longer ready"),
            (false, false) => self.await_start(),
        }
    }

    pub fn await_start(&mut self) {
        self.set(PODS_READY, false, "WaitForStart", "Not all its pods are ready");
    }
}
