//! What someone may see, by the API server's own authorisers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::api::{Body, Workload};
use crate::cluster::{Client, Failure};

/// One request can need an answer for each namespace, so these are kept for a moment.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);
const REVIEWS_AT_ONCE: usize = 8;

/// In the fields of a SubjectAccessReview.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct User {
    pub user: String,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// Whether one user may list the Workloads of each namespace. Its lock has that user's requests take turns.
type Answers = Arc<Mutex<HashMap<Arc<str>, bool>>>;

pub struct Access {
    client: Client,
    recent: Mutex<HashMap<User, (Instant, Answers)>>,
}

impl Access {
    pub fn new(client: Client) -> Self {
        Self { client, recent: Mutex::default() }
    }

    /// `attributes` has either `resourceAttributes` or `nonResourceAttributes`.
    pub async fn allows(&self, user: &User, mut attributes: Value) -> Result<bool, Failure> {
        json_patch::merge(&mut attributes, &json!(user));
        self.client.allows(attributes).await
    }

    async fn lists_workloads(&self, user: &User, namespace: &str) -> Result<bool, Failure> {
        let kind = Workload::KIND;
        let asked = json!({"verb": "list", "group": kind.group, "resource": kind.plural, "namespace": namespace});
        self.allows(user, json!({"resourceAttributes": asked})).await
    }

    /// Those of the namespaces in which the user could list the Workloads anyway.
    pub async fn readable(&self, user: &User, mut all: BTreeSet<Arc<str>>) -> Result<BTreeSet<Arc<str>>, Failure> {
        if all.is_empty() || self.lists_workloads(user, "").await? {
            return Ok(all);
        }
        let answers = {
            let mut recent = self.recent.lock().await;
            recent.retain(|_, (since, _)| since.elapsed() < REMEMBERED_FOR);
            recent.entry(user.clone()).or_insert_with(|| (Instant::now(), Answers::default())).1.clone()
        };
        let mut answers = answers.lock().await;
        let unknown = Vec::from_iter(all.iter().filter(|namespace| !answers.contains_key(*namespace)).cloned());
        let reviews = stream::iter(unknown).map(|namespace| async move {
            self.lists_workloads(user, &namespace).await.map(|is_allowed| (namespace, is_allowed))
        });
        answers.extend(reviews.buffer_unordered(REVIEWS_AT_ONCE).try_collect::<Vec<_>>().await?);
        all.retain(|namespace| answers[namespace]);
        Ok(all)
    }
}
