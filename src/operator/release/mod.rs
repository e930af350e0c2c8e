//! Undoes what only Muster would undo, so that a cluster can do without it, and on request lets waiting work start.
//!
//! Like the controller, it decides each object's next write from the API alone (`plan`), so it can
//! be interrupted and repeated. `absence` first makes sure that neither Muster nor Kueue would undo its work.

pub mod absence;
pub mod error;
pub mod managers;
pub mod plan;

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};

use super::act;
use crate::api::described::{DescribedKind, Kinds};
use crate::api::kueue::{AdmissionCheck, ClusterQueue, ResourceFlavor, Topology};
use crate::api::{Body, Kind, Meta, Object, Pod};
use crate::cluster::decoded::Decoded;
use crate::cluster::watch::{Absence, Change, described_changes, optional_changes};
use crate::cluster::{Client, Failure, Target, Written};
use crate::settings::Settings;
use managers::Managed;
use plan::{Goal, Objects};

pub use absence::ensure_absent;
pub use error::Error;

/// The CRDs may be gone already, and a clean-up has no right to read Jobs.
pub const NEEDED: &[&Kind] = &[Pod::KIND];

const WRITES_AT_ONCE: usize = 8;
/// A Job takes four writes at most. The rest is for races with its controller.
const MOST_PASSES: usize = 20;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);
const LIST_TIMEOUT: Duration = Duration::from_secs(120);

/// Says a line for each change, and for each object that is left waiting.
pub async fn run(
    client: &Client,
    settings: &Settings,
    goal: Goal,
    dry_run: bool,
    mut say: impl FnMut(String),
) -> Result<(), Error> {
    let (mut changes, mut refused) = (0, BTreeMap::new());
    let mut plan = read(client, settings.kinds, goal).await?.plan(goal);
    let mut passes = 0;
    while !dry_run && !plan.moves.is_empty() && passes < MOST_PASSES {
        let writes = plan.moves.iter().map(async |next| (next, act::perform(client, &next.action).await));
        let outcomes: Vec<_> = stream::iter(writes).buffered(WRITES_AT_ONCE).collect().await;
        // A throttled pass that got anywhere does not count, however many it takes.
        let any = |is: fn(&Result<Written, Failure>) -> bool| outcomes.iter().any(|(_, outcome)| is(outcome));
        passes += usize::from(!(any(Result::is_ok) && any(|outcome| matches!(outcome, Err(Failure::Busy(_))))));
        let mut pause = Duration::ZERO;
        for (next, outcome) in outcomes {
            match outcome {
                Ok(_) if next.is_last => {
                    changes += 1;
                    say(format!("{}: {}", next.subject, next.effect));
                }
                Ok(_) => {}
                Err(Failure::Refused(_, why)) => drop(refused.insert(next.subject.clone(), why)),
                Err(Failure::Busy(asked)) => pause = pause.max(asked),
                Err(_) => pause = pause.max(PAUSE_AFTER_FAILURE),
            }
        }
        tokio::time::sleep(pause).await;
        plan = read(client, settings.kinds, goal).await?.plan(goal);
        plan.moves.retain(|next| !refused.contains_key(&next.subject));
    }
    for next in plan.moves {
        if dry_run {
            changes += 1;
            say(format!("{}: {} (dry run)", next.subject, next.effect));
        } else {
            refused.insert(next.subject, format!("its write did not get through in {MOST_PASSES} tries"));
        }
    }
    plan.left.into_iter().for_each(&mut say);
    refused.iter().for_each(|(subject, why)| say(format!("{subject}: failed: {why}")));
    let [to_do, done] = if goal == Goal::Release { ["to release", "released"] } else { ["to clean up", "cleaned up"] };
    say(format!("Objects {}: {changes}", if dry_run { to_do } else { done }));
    if refused.is_empty() { Ok(()) } else { Err(Error::Incomplete(refused.len())) }
}

async fn read(client: &Client, kinds: &'static Kinds, goal: Goal) -> Result<Objects, Error> {
    let guarded = [
        guarded(&list::<ClusterQueue>(client).await?),
        guarded(&list::<ResourceFlavor>(client).await?),
        guarded(&list::<Topology>(client).await?),
        guarded(&list::<AdmissionCheck>(client).await?),
    ];
    let mut unreadable = Vec::new();
    let mut objects = Objects {
        kinds,
        guarded: guarded.into_iter().flatten().collect(),
        managed: readable(list::<Managed>(client).await?, &mut unreadable),
        pods: readable(list(client).await?, &mut unreadable),
        ..Objects::default()
    };
    if goal == Goal::Release {
        for described @ DescribedKind { kind, .. } in &kinds.described {
            let listed = first_list(kind, described_changes(client, described)).await?.into_iter();
            objects
                .described
                .extend(listed.filter_map(|one| one.into_object_of(kind).map_err(|why| unreadable.push(why)).ok()));
        }
        objects.workloads =
            readable(list(client).await?, &mut unreadable).into_iter().map(|one| (one.meta.key(), one)).collect();
        objects.groups =
            readable(list(client).await?, &mut unreadable).into_iter().map(|one| (one.meta.key(), one)).collect();
        objects.jobs = readable(list(client).await?, &mut unreadable);
    }
    Ok(Objects { unreadable, ..objects })
}

async fn list<T: Body + Clone>(client: &Client) -> Result<Vec<Decoded<T>>, Error> {
    first_list(T::KIND, optional_changes(client, T::KIND)).await
}

/// The list that a watch starts with, which comes in pages. A kind that is not installed has no objects.
async fn first_list<T>(
    kind: &'static Kind,
    watch: impl Stream<Item = Result<Change<T>, Absence>>,
) -> Result<Vec<Decoded<T>>, Error> {
    match tokio::time::timeout(LIST_TIMEOUT, pin!(watch).next()).await {
        Ok(Some(Ok(Change::List(all)))) => Ok(all),
        Ok(Some(Err(Absence::NotInstalled))) => Ok(Vec::new()),
        Ok(Some(Err(Absence::Forbidden))) => Err(Error::Read(kind, "no permission to list them".into())),
        _ => Err(Error::Read(kind, format!("no list in {LIST_TIMEOUT:?}"))),
    }
}

/// It goes by metadata alone, so that an unreadable object loses its finalizer too.
fn guarded<T: Body>(all: &[Decoded<T>]) -> Vec<(Target, Meta)> {
    let target =
        |meta: &Meta| Target { kind: T::KIND, key: meta.key(), uid: meta.uid.clone(), version: meta.resource_version };
    all.iter().filter(|one| one.meta.is_guarded()).map(|one| (target(&one.meta), one.meta.clone())).collect()
}

fn readable<T: Body>(all: Vec<Decoded<T>>, unreadable: &mut Vec<String>) -> Vec<Object<T>> {
    all.into_iter().filter_map(|one| one.into_object().map_err(|why| unreadable.push(why)).ok()).collect()
}
