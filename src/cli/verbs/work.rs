//! From the name that someone types to the objects whose labels and annotations Muster reads.

use kube::api::{Api, DynamicObject, ListParams, Patch, PatchParams};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::builtin::kinds::{CRON_JOB, DAEMON_SET, DEPLOYMENT, REPLICA_SET};
use crate::api::manifests::{items, title};
use crate::api::replicated::{LeaderWorkerSet, StatefulSet, group_key};
use crate::api::{Body, Job, Kind, Meta, Object, Pod, PodGroup, Workload, keys};
use crate::cli::find::{Asked, Catalogue};
use crate::cli::pages;
use crate::cli::process::Result;
use crate::cluster::Failure;
use crate::cluster::decoded::Decoded;
use crate::inspect::subject::Subject;
use crate::state::naming::{is_plain_group, named_workload};

/// They are not queued themselves, whatever their labels.
const MAKERS: [&Kind; 4] = [CRON_JOB, DAEMON_SET, DEPLOYMENT, REPLICA_SET];

pub fn is_maker(object: &Value) -> bool {
    MAKERS.iter().any(|kind| kind.is_kind_of(object))
}

pub fn names_a_queue(object: &Value) -> bool {
    label(object, keys::QUEUE_NAME).is_some()
}

/// Whether nothing is known to make it again: a pod is deleted to stop it, and a run of Tekton's is cancelled.
pub fn runs_once(object: &Value) -> bool {
    let meta = Meta::deserialize(&object["metadata"]).unwrap_or_default();
    if Pod::KIND.is_kind_of(object) {
        let remakers = [REPLICA_SET, DAEMON_SET, StatefulSet::KIND, Job::KIND];
        !meta.controller.iter().any(|owner| remakers.iter().any(|kind| owner.is(kind)))
    } else if PodGroup::KIND.is_kind_of(object) {
        let subsets = Vec::from_iter(items(&object["spec"]["subsets"]));
        subsets.is_empty() || subsets.iter().any(|subset| subset["template"].is_null())
    } else {
        object["metadata"]["annotations"][keys::HELD].is_string()
    }
}

fn reference(kind: &Kind, name: &str) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name, "name": name})
}

fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str().filter(|value| !value.is_empty())
}

pub struct Namespace<'a> {
    catalogue: Catalogue<'a>,
    workloads: Vec<Object<Workload>>,
}

impl<'a> Namespace<'a> {
    pub async fn read(catalogue: Catalogue<'a>) -> Result<Self> {
        let (session, mut workloads) = (catalogue.session, Vec::new());
        let take = |workload: Decoded<Workload>| workloads.extend(workload.into_object());
        pages::list(&session.client, Workload::KIND, &session.namespace, take).await?;
        Ok(Self { catalogue, workloads })
    }

    fn name(&self) -> &str {
        &self.catalogue.session.namespace
    }

    /// An object with its controllers.
    async fn get(&self, reference: Value) -> Result<Vec<Value>> {
        let missing =
            format!("{} {} is not found in the namespace {}", reference["kind"], reference["name"], self.name());
        Ok(self.catalogue.lineage(reference, self.name()).await?.ok_or(missing.replace('"', ""))?)
    }

    /// A maker stands for itself. A pod or a Workload stands for the work that it is part of.
    pub async fn find(&self, asked: &Asked) -> Result<Value> {
        let lineage = match self.catalogue.find(asked).await? {
            Subject::Stored(lineage) => lineage,
            Subject::Named(key) => self.named(&key.name).await?,
            Subject::Gone(kind, key) => {
                return Err(format!("{kind}/{} is not found in the namespace {}", key.name, self.name()).into());
            }
            Subject::Manifest(object) => vec![object],
        };
        let named = &lineage[0];
        if let Some(unread) =
            lineage.iter().take(if Workload::KIND.is_kind_of(named) { 2 } else { 1 }).find(|it| it["spec"].is_null())
        {
            return Err(format!("you may not read {} in the namespace {}", title(unread), self.name()).into());
        }
        if is_maker(named) {
            return Ok(named.clone());
        }
        let group = [keys::POD_GROUP, keys::COSCHEDULING_GROUP].into_iter().find_map(|key| label(named, key));
        if let Some(group) = group.filter(|_| Pod::KIND.is_kind_of(named)) {
            return Ok(self.get(reference(PodGroup::KIND, group)).await?.remove(0));
        }
        let mut queued = lineage.iter().filter(|it| !is_maker(it) && !Workload::KIND.is_kind_of(it));
        let top = queued.rfind(|it| names_a_queue(it) || PodGroup::KIND.is_kind_of(it));
        match top {
            Some(top) => Ok(top.clone()),
            None if !Workload::KIND.is_kind_of(named) => {
                Err(format!("Muster does not queue {}, which has no label {}", title(named), keys::QUEUE_NAME).into())
            }
            None => Ok(self.member_of(named).await?.unwrap_or_else(|| named.clone())),
        }
    }

    async fn named(&self, name: &str) -> Result<Vec<Value>> {
        let is_named =
            |it: &&Object<Workload>| *it.meta.name == *name || it.meta.controller.iter().any(|it| *it.name == *name);
        let all = Vec::from_iter(self.workloads.iter().filter(is_named));
        let names = std::collections::BTreeSet::from_iter(all.iter().map(|it| Workload::work_name(&it.meta)));
        match all.first() {
            Some(one) if names.len() == 1 => self.get(reference(Workload::KIND, &one.meta.name)).await,
            Some(_) => Err(format!("{name} could be {}; name one of them", Vec::from_iter(names).join(" or ")).into()),
            None => {
                let missing = format!("no work in the namespace {} is named {name}; try TYPE/{name}", self.name());
                Ok(self.catalogue.namesake(name).await?.ok_or(missing)?)
            }
        }
    }

    /// For the Workload of a group of pods: their StatefulSet or LeaderWorkerSet, or else one of them.
    async fn member_of(&self, workload: &Value) -> Result<Option<Value>> {
        let name = workload["metadata"]["name"].as_str().unwrap_or_default();
        if !self.workloads.iter().any(|it| *it.meta.name == *name && is_plain_group(it)) {
            return Ok(None);
        }
        let pod = self.members(name).await?.into_iter().next().ok_or_else(|| format!("the group {name} has no pod"))?;
        let lineage = self.get(reference(Pod::KIND, pod["metadata"]["name"].as_str().unwrap_or_default())).await?;
        Ok(lineage.into_iter().rfind(|it| !is_maker(it) && names_a_queue(it)))
    }

    async fn members(&self, group: &str) -> Result<Vec<Value>> {
        let api = self.api(&reference(Pod::KIND, ""))?;
        let all = api.list_metadata(&ListParams::default().labels(keys::MANAGED)).await.map_err(Failure::from)?;
        let all = all.into_iter().map(|pod| json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod.metadata}));
        Ok(all.filter(|pod| group_of(pod) == Some(group)).collect())
    }

    /// What a change is made to: the unfinished Jobs of a CronJob, all pods of a group, or else the object itself.
    pub async fn parts(&self, object: &Value) -> Result<Vec<Value>> {
        if let Some(group) = group_of(object).filter(|_| Pod::KIND.is_kind_of(object)) {
            return self.members(group).await;
        } else if !CRON_JOB.is_kind_of(object) {
            return Ok(vec![object.clone()]);
        }
        let mut jobs = Vec::new();
        for name in items(&object["status"]["active"]).filter_map(|job| job["name"].as_str()) {
            jobs.extend(
                self.catalogue.lineage(reference(Job::KIND, name), self.name()).await?.map(|mut it| it.remove(0)),
            );
        }
        Ok(jobs)
    }

    pub fn workloads_of(&self, object: &Value) -> Vec<&Object<Workload>> {
        let meta = Meta::deserialize(&object["metadata"]).unwrap_or_default();
        let mut names = Vec::from_iter(group_of(object).or(named_workload(&meta)).map(Into::into));
        if StatefulSet::KIND.is_kind_of(object) {
            names.push(group_key(&meta, None).name);
        } else if LeaderWorkerSet::KIND.is_kind_of(object) {
            let groups = object["spec"]["replicas"].as_u64().unwrap_or(1).min(self.workloads.len() as u64) as u32;
            names.extend((0..groups).map(|index| group_key(&meta, Some(index)).name));
        }
        let is_its = |it: &&Object<Workload>| {
            it.meta.uid == meta.uid
                || it.meta.controller.iter().any(|owner| owner.uid == meta.uid)
                || names.contains(&it.meta.name)
        };
        self.workloads.iter().filter(is_its).collect()
    }

    fn api(&self, object: &Value) -> Result<Api<DynamicObject>> {
        let resource =
            self.catalogue.resource(object).ok_or_else(|| format!("the server has no {}", object["kind"]))?;
        Ok(Api::namespaced_with(self.catalogue.session.client.clone(), self.name(), resource))
    }

    /// It fails for a later object of the same name.
    pub async fn patch(&self, object: &Value, mut patch: Value) -> Result {
        let meta = &object["metadata"];
        patch["metadata"]["uid"] = meta["uid"].clone();
        let (api, params) =
            (self.api(object)?, PatchParams { field_manager: Some("muster-cli".into()), ..PatchParams::default() });
        let patched = api.patch(meta["name"].as_str().unwrap_or_default(), &params, &Patch::Merge(patch)).await;
        Ok(patched.map(drop).map_err(|error| format!("cannot change {}: {}", title(object), Failure::from(error)))?)
    }
}

fn group_of(pod: &Value) -> Option<&str> {
    pod["metadata"]["annotations"][keys::POD_GROUP_NAME].as_str().or(label(pod, keys::POD_GROUP_NAME))
}
