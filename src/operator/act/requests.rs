//! What the requests of all steps have in common.

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::cluster::{Client, Failure, Outcome, Patch, Target};
use crate::reconcile::Action;

/// How many requests of one step are under way at once.
const FAN_OUT: usize = 8;

/// How many of them an action sends at once.
pub fn width(action: &Action) -> u8 {
    let requests = match action {
        Action::PatchAll(patches) => patches.len(),
        Action::Delete(targets) => targets.len(),
        Action::StopPods(stops) => stops.len(),
        Action::CreatePods(order) => order.pods.len(),
        _ => 1,
    };
    requests.clamp(1, FAN_OUT) as u8
}

/// A patch that leaves the object as it was would be decided on again at once, so it counts as refused.
/// Taking off the last finalizer looks the same, because that deletes the object.
pub async fn change(client: &Client, patch: &Patch) -> Outcome {
    match client.patch(patch).await? {
        Some((_, version)) if version == patch.target.version && patch.body["metadata"]["finalizers"].is_null() => {
            Err(Failure::refused("the server dropped the change"))
        }
        written => Ok(written),
    }
}

/// Sends writes side by side, and starts no more once one is refused or in doubt. Every write that was sent is waited
/// for. After a 429 the rest go on, since the client then sends fewer at once, or fails them unsent.
pub async fn all(writes: Vec<impl Future<Output = Outcome>>) -> Outcome {
    let mut waiting = writes.into_iter();
    let mut running: stream::FuturesUnordered<_> = waiting.by_ref().take(FAN_OUT).collect();
    let mut outcome = Ok(None);
    while let Some(result) = running.next().await {
        outcome = match (outcome, result) {
            (Err(before), Err(failure)) => Err(std::cmp::max_by_key(before, failure, gravity)),
            (Err(failure), Ok(_)) | (Ok(_), Err(failure)) => Err(failure),
            (Ok(before), Ok(written)) => Ok(written.max(before)),
        };
        if matches!(outcome, Ok(_) | Err(Failure::Stale(_) | Failure::Busy(_))) {
            running.extend(waiting.next());
        }
    }
    outcome
}

fn gravity(failure: &Failure) -> u8 {
    match failure {
        Failure::Stale(_) => 0,
        Failure::Busy(_) => 1,
        Failure::Unknown(_) => 2,
        Failure::Refused(..) => 3,
    }
}

/// The whole of an object, provided that its spec is still the one that was decided on.
pub async fn read_spec(client: &Client, target: &Target, generation: i64) -> Result<Value, Failure> {
    let object: Option<Value> = client.get(target.kind, &target.key).await?;
    let unchanged = |meta: &Value| {
        meta["uid"] == *target.uid
            && meta["generation"].as_i64().unwrap_or(0) == generation
            && meta["deletionTimestamp"].is_null()
    };
    let stale = || Failure::Stale(format!("{} has changed", target.key));
    object.filter(|object| unchanged(&object["metadata"])).ok_or_else(stale)
}
