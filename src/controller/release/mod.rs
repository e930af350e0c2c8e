//! Lets go of everything that Muster holds, so that a cluster can do without it.
//!
//! Like the controller, it decides each object's next write from the API alone (`plan`), so it can
//! be interrupted and repeated. `absence` first makes sure that no Muster would undo its work.

mod absence;
mod plan;

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::act;
use crate::api::adapter::{self, Adapter};
use crate::api::builtin::{Job, Pod};
use crate::api::kueue::{AdmissionCheck, ClusterQueue, ResourceFlavor, Workload};
use crate::api::meta::{Key, Meta, Object};
use crate::api::{Body, Kind};
use crate::cluster::client::{Client, Failure};
use crate::cluster::patch::Target;
use crate::cluster::watch::{Absence, Change, Decoded, Watchable, optional_changes};
pub use absence::ensure_absent;
use plan::Snapshot;

/// The kinds that every cluster has. The CRDs may be gone already.
pub const NEEDED: &[&Kind] = &[Job::KIND, Pod::KIND];

const WRITES_AT_ONCE: usize = 8;
/// A Job takes four writes at most. The rest is for races with its controller.
const MOST_PASSES: usize = 20;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);
const LIST_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {}", .0.plural, .1)]
    Read(&'static Kind, String),
    #[error("{0} still leads, by the Lease {1}; stop Muster first")]
    Leader(String, Key),
    #[error(
        "the webhook is still registered; run `kubectl delete mutatingwebhookconfiguration,validatingwebhookconfiguration muster`"
    )]
    Webhook,
    #[error("{0} of the changes failed; remove their causes and run this again")]
    Incomplete(usize),
}

/// Says a line for each change, and for each object that is left waiting.
pub async fn run(client: &Client, dry_run: bool, mut say: impl FnMut(String)) -> Result<(), Error> {
    let (mut changes, mut refused) = (0, BTreeMap::new());
    let mut plan = read(client).await?.plan();
    for _ in 0..MOST_PASSES {
        if dry_run || plan.moves.is_empty() {
            break;
        }
        let writes = plan.moves.iter().map(async |next| (next, act::perform(client, &next.action).await));
        let outcomes: Vec<_> = stream::iter(writes).buffered(WRITES_AT_ONCE).collect().await;
        let mut pause = Duration::ZERO;
        for (next, outcome) in outcomes {
            match outcome {
                Ok(_) if next.is_last => {
                    changes += 1;
                    say(format!("{}: {}", next.subject, next.effect));
                }
                Ok(_) => {}
                Err(Failure::Refused(why)) => drop(refused.insert(next.subject.clone(), why)),
                Err(_) => pause = PAUSE_AFTER_FAILURE,
            }
        }
        tokio::time::sleep(pause).await;
        plan = read(client).await?.plan();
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
    say(format!("Objects {}: {changes}", if dry_run { "to release" } else { "released" }));
    if refused.is_empty() { Ok(()) } else { Err(Error::Incomplete(refused.len())) }
}

async fn read(client: &Client) -> Result<Snapshot, Error> {
    let workloads = list::<Workload>(client).await?;
    let guarded = [
        guarded(&workloads),
        guarded(&list::<ClusterQueue>(client).await?),
        guarded(&list::<ResourceFlavor>(client).await?),
        guarded(&list::<AdmissionCheck>(client).await?),
    ];
    let (mut unreadable, mut adapted) = (Vec::new(), Vec::new());
    for Adapter { kind, .. } in adapter::all() {
        let listed = list_of(client, kind).await?.into_iter();
        adapted.extend(listed.filter_map(|one| one.into_object_of(kind).map_err(|why| unreadable.push(why)).ok()));
    }
    Ok(Snapshot {
        adapted,
        guarded: guarded.into_iter().flatten().collect(),
        workloads: readable(workloads, &mut unreadable).into_iter().map(|one| (one.meta.key(), one)).collect(),
        groups: readable(list(client).await?, &mut unreadable).into_iter().map(|one| (one.meta.key(), one)).collect(),
        jobs: readable(list(client).await?, &mut unreadable),
        pods: readable(list(client).await?, &mut unreadable),
        unreadable,
    })
}

async fn list<T: Body + Clone>(client: &Client) -> Result<Vec<Decoded<T>>, Error> {
    list_of(client, T::KIND).await
}

/// The list that a watch starts with, which comes in pages. A kind that is not installed has no objects.
async fn list_of<T: Watchable>(client: &Client, kind: &'static Kind) -> Result<Vec<Decoded<T>>, Error> {
    match tokio::time::timeout(LIST_TIMEOUT, pin!(optional_changes::<T>(client, kind)).next()).await {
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
