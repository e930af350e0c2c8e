//! Lists a kind in pages, so that neither side holds a long history at once.

use std::time::Duration;

use futures::FutureExt;
use kube::api::ListParams;
use kube::core::Request;
use serde::de::DeserializeOwned;

use super::process::Result;
use crate::api::budget::Budget;
use crate::api::devices;
use crate::api::history::RunBatch;
use crate::api::kueue::Topology;
use crate::api::published_settings::PublishedSettings;
use crate::api::queue_policy::QueuePolicy;
use crate::api::{Body, Kind};
use crate::cluster::client::{ConnectError, Failure, within};
use crate::cluster::decoded::List;

const OPTIONAL: [&Kind; 5] = [QueuePolicy::KIND, Topology::KIND, PublishedSettings::KIND, Budget::KIND, RunBatch::KIND];
const PAGE: u32 = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn list<T: DeserializeOwned>(
    client: &kube::Client,
    kind: &'static Kind,
    namespace: &str,
    take: impl FnMut(T),
) -> Result {
    Ok(list_if_allowed(client, kind, namespace, take)
        .await?
        .map_err(|why| format!("cannot list {}: {why}", kind.plural))?)
}

/// The inner error is the server's refusal.
pub async fn list_if_allowed<T: DeserializeOwned>(
    client: &kube::Client,
    kind: &'static Kind,
    namespace: &str,
    mut take: impl FnMut(T),
) -> Result<std::result::Result<(), Failure>> {
    let mut params = ListParams::default().limit(PAGE);
    loop {
        let request = Request::new(kind.path(namespace)).list(&params)?;
        let answer = client.request::<List<T>>(request).map(|answer| match answer {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            answer => answer.map(Some),
        });
        let page = match within(PAGE_TIMEOUT, answer).await {
            Ok(Some(page)) => page,
            Ok(None) if OPTIONAL.contains(&kind) || kind.group == devices::GROUP => return Ok(Ok(())),
            Ok(None) => return Err(ConnectError::MissingCrd(kind).into()),
            Err(refusal @ Failure::Refused(..)) => return Ok(Err(refusal)),
            Err(why) => return Err(format!("cannot list {}: {why}", kind.plural).into()),
        };
        page.items.into_iter().for_each(&mut take);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(Ok(()));
        }
    }
}
