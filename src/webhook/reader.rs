//! The live reads that a review needs, in the namespace of its object.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::denial::Denial;
use super::fields::{ELASTIC, PREBUILT};
use crate::api::builtin::kinds::CRON_JOB;
use crate::api::described::Kinds;
use crate::api::meta::OwnerRef;
use crate::api::meta::names::is_object_name;
use crate::api::replicated::StatefulSet;
use crate::api::{Body, Key, Kind, Object, Workload, keys};
use crate::cluster::decoded::Decoded;
use crate::cluster::{Client, Failure};

pub struct Reader<'a> {
    pub client: &'a Client,
    pub kinds: &'static Kinds,
    pub namespace: &'a str,
}

pub struct StoredWorkload {
    pub object: Object<Workload>,
    pub json: Value,
}

impl StoredWorkload {
    /// Whether nothing has told its work to stop.
    pub fn may_run(&self) -> bool {
        let Workload { spec, status } = &self.object.body;
        spec.is_active() && !status.is_evicted() && !status.is_finished() && !self.object.meta.is_deleting()
    }
}

impl Reader<'_> {
    /// The name becomes part of a URL, so the caller must have checked it.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, name: &str) -> Result<Option<T>, Denial> {
        let found = self.client.get(kind, &Key::new(self.namespace, name)).await;
        found.map_err(|failure| Denial::Unreadable(format!("the {} {name}", kind.name), failure.to_string()))
    }

    /// The kind of an owner that hands its queue down to what it makes.
    pub fn maker_kind(&self, reference: &OwnerRef) -> Option<&'static Kind> {
        let built_in = [CRON_JOB, StatefulSet::KIND].into_iter().find(|kind| reference.is(kind));
        self.kinds.of_owner(reference).map(|described| &described.kind).or(built_in)
    }

    /// Whatever its UID. Muster need not be allowed to read every kind that owns pods, and then finds none.
    pub async fn owner(&self, reference: &OwnerRef) -> Result<Option<Value>, Denial> {
        let found = match self.maker_kind(reference) {
            Some(kind) => self.client.get(kind, &Key::new(self.namespace, &reference.name)).await,
            None => self.client.get_owner(self.namespace, reference).await,
        };
        let unreadable = |why: Failure| {
            Denial::Unreadable(format!("the owner {} {}", reference.kind, reference.name), why.to_string())
        };
        if let Err(Failure::Refused(..)) = found { Ok(None) } else { found.map_err(unreadable) }
    }

    /// That of a stored owner.
    pub async fn workload(&self, group: &str, kind: &str, owner: &Value) -> Result<Option<StoredWorkload>, Denial> {
        let [name, uid] = ["name", "uid"].map(|field| owner["metadata"][field].as_str().unwrap_or_default());
        let own = Workload::key_for(group, kind, &Key::new(self.namespace, name), uid).name;
        let name = PREBUILT.iter().find_map(|key| key.of(owner)).unwrap_or(&own);
        if !is_object_name(name) {
            return Ok(None);
        }
        let found = match self.get::<Value>(Workload::KIND, name).await? {
            None if ELASTIC.of(owner).is_some() => self.slice_of(uid).await?,
            found => found,
        };
        Ok(found.and_then(|json| {
            let object = Decoded::<Workload>::deserialize(&json).ok()?.into_object().ok()?;
            let is_anothers = object.meta.controller.as_ref().is_some_and(|runner| *runner.uid != *uid);
            (!is_anothers).then_some(StoredWorkload { object, json })
        }))
    }

    /// The Workload that Muster took over from Kueue for an elastic owner.
    async fn slice_of(&self, uid: &str) -> Result<Option<Value>, Denial> {
        let all = self.client.list::<Workload>(self.namespace, &format!("{}={uid}", keys::OWNER_UID)).await;
        let all = all.map_err(|failure| Denial::Unreadable("its Workloads".into(), failure.to_string()))?;
        match all.iter().find(|workload| workload.meta.annotations.get(keys::TAKEN_FOR).is_some()) {
            Some(taken) => self.get(Workload::KIND, &taken.meta.name).await,
            None => Ok(None),
        }
    }
}
