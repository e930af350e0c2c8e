//! Answers one AdmissionReview: reads what its rule needs, applies the rule, and words the response.

use k8s_openapi::ByteString;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::fields::{QUEUE, is_object_name};
use super::owners::Ancestry;
use super::refusal::Refusal;
use super::replacements::{self, Terminating};
use super::unlabelled::DEFAULT_QUEUE;
use super::{Hook, adapted, inheritance, jobs, owners, pods, reapply, strangers, templates, unlabelled};
use crate::api::builtin::Job;
use crate::api::kueue::{LocalQueue, Workload};
use crate::api::meta::{Key, Object};
use crate::api::{Body, Kind, adapter};
use crate::cluster::client::Client;
use crate::cluster::watch::Decoded;

#[derive(Deserialize)]
pub struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    /// Empty for an object that has none.
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    resource: Value,
    user_info: UserInfo,
    object: Value,
    /// Null on a create.
    #[serde(default)]
    old_object: Value,
}

impl Review {
    /// Whether it could have come from an API server. The rules write into these maps, and the namespace goes into URLs.
    pub fn is_well_formed(&self) -> bool {
        let is_map =
            |pointer: &str| self.request.object.pointer(pointer).is_none_or(|map| map.is_object() || map.is_null());
        let written = ["", "/metadata", "/metadata/labels", "/metadata/annotations", "/spec"];
        let in_template = written.map(|pointer| format!("/spec/template{pointer}"));
        (self.request.namespace.is_empty() || is_object_name(&self.request.namespace))
            && written.into_iter().all(is_map)
            && in_template.iter().all(|pointer| is_map(pointer))
    }
}

pub struct Reviewer {
    pub client: Client,
    /// The one user who may start work.
    pub muster: String,
    pub terminating: Terminating,
}

impl Reviewer {
    pub async fn answer(&self, hook: Hook, Review { request }: Review) -> Value {
        let mut warnings = Vec::new();
        let mut response = match self.apply(hook, &request, &mut warnings).await {
            Ok(object) if object == request.object => json!({"allowed": true}),
            Ok(object) => {
                let patch = json_patch::diff(&request.object, &object).to_string();
                json!({"allowed": true, "patchType": "JSONPatch", "patch": ByteString(patch.into_bytes())})
            }
            Err(refusal) => {
                tracing::debug!(namespace = request.namespace, ?hook, %refusal, "refused");
                let (code, reason) = refusal.status();
                json!({"allowed": false, "status": {"code": code, "reason": reason, "message": refusal.to_string()}})
            }
        };
        response["warnings"] = warnings.into();
        response["uid"] = request.uid.into();
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }

    /// The object as it should be stored.
    async fn apply(&self, hook: Hook, request: &Request, warnings: &mut Vec<String>) -> Result<Value, Refusal> {
        let Request { namespace, user_info, old_object: old, .. } = request;
        let mut object = request.object.clone();
        let ancestry = || owners::trace(&self.client, namespace, &request.object);
        let is_muster = user_info.username.as_ref() == Some(&self.muster);
        let adapter = || adapter::of_object(&request.object).ok_or(Refusal::Undescribed);
        match hook {
            // Its controller suspends and resumes a Job that is part of an adapted object.
            Hook::SuspendJob | Hook::GuardJob
                if !is_muster
                    && owners::has_adapted_owner(&object)
                    && matches!(ancestry().await?, Ancestry::Adapted(_)) => {}
            Hook::SuspendJob if QUEUE.of(old).is_none() || QUEUE.of(&object).is_none() => {
                jobs::suspend(old, &mut object)?
            }
            Hook::SuspendJob if is_muster => reapply::keep_managers(old, &mut object),
            Hook::SuspendJob => {
                let found = self.find_workload(Job::KIND, namespace, old).await?;
                let admission = found.as_ref().map(|(workload, stored)| jobs::Admission { workload, stored });
                warnings.extend(jobs::keep_edits(old, &mut object, admission));
            }
            Hook::LabelTemplate => templates::label(&mut object),
            Hook::LabelJobTemplate => inheritance::label_job_template(&mut object),
            Hook::InheritQueue => inheritance::inherit(&self.client, namespace, &mut object).await?,
            Hook::HoldAdapted if is_muster => reapply::keep_managers(old, &mut object),
            Hook::AddFinalizer => super::in_use::add_finalizer(&mut object),
            _ if is_muster => {}
            Hook::GuardWorkload => super::workloads::guard(old, &object)?,
            Hook::Validate => super::validation::check(old, &object)?,
            Hook::HoldAdapted | Hook::RefuseStranger if ancestry().await? != Ancestry::Other => {}
            Hook::RefuseStranger => strangers::check(adapter::strangers(), &object)?,
            Hook::HoldAdapted => {
                let adapter = adapter()?;
                if adapter.is_queued(old) && QUEUE.of(&object).is_some() {
                    let found = self.find_workload(&adapter.kind, namespace, old).await?;
                    let admission = found.as_ref().map(|(workload, stored)| jobs::Admission { workload, stored });
                    warnings.extend(adapted::keep_edits(adapter, old, &mut object, admission));
                }
                adapted::hold(adapter, old, &mut object)?
            }
            Hook::GuardAdapted => match ancestry().await? {
                Ancestry::Other => adapted::guard(adapter()?, old, &object)?,
                Ancestry::Adapted(_) => adapted::guard_part(adapter()?, old, &object)?,
                _ => {}
            },
            Hook::GuardChildJob => {
                if matches!(ancestry().await?, Ancestry::Adapted(_)) {
                    return Err(Refusal::Outgrown(Job::KIND.name));
                }
            }
            Hook::GuardScale => self.guard_scale(request).await?,
            Hook::GuardJob => jobs::guard(old, &object)?,
            Hook::GuardGroup => super::groups::guard(old, &object)?,
            Hook::GateReplacement => self.terminating.gate(&mut object)?,
            Hook::GuardReplacement => replacements::guard(old, &object)?,
            Hook::CheckTemplates => super::groups::check_templates(&self.client, namespace, &object).await?,
            Hook::GuardPod => pods::guard(old, &object)?,
            Hook::DisownPod => pods::disown(&mut object),
            Hook::ReapplyPod => pods::put_back(old, &mut object),
            Hook::GatePod => pods::gate(&mut object, ancestry().await?)?,
            Hook::DefaultQueue => {
                if unlabelled::needs_queue(&object, user_info, ancestry().await?) {
                    inheritance::inherit(&self.client, namespace, &mut object).await?;
                    if QUEUE.of(&object).is_some() {
                        return Ok(object);
                    }
                    if !unlabelled::is_member(&object) {
                        self.find_default_queue(namespace).await?;
                    }
                    QUEUE.set(&mut object, DEFAULT_QUEUE);
                }
            }
        }
        Ok(object)
    }

    /// A Scale shows nothing of its object but the name.
    async fn guard_scale(&self, Request { namespace, resource, object, .. }: &Request) -> Result<(), Refusal> {
        let mut kinds = adapter::all().iter();
        let adapter = kinds.find(|it| resource["group"] == it.kind.group && resource["resource"] == it.kind.plural);
        let name = object["metadata"]["name"].as_str().filter(|name| is_object_name(name));
        let (adapter, name) = adapter.zip(name).ok_or(Refusal::Undescribed)?;
        let found = self.client.get::<Value>(&adapter.kind, &Key::new(namespace, name)).await;
        let unreadable = |failure| Refusal::Unreadable(format!("the {} {name}", adapter.kind.name), failure);
        adapted::guard_scale(adapter, &found.map_err(|failure| unreadable(failure.to_string()))?.unwrap_or_default())
    }

    /// The Workload of a stored owner, decoded and whole.
    async fn find_workload(
        &self,
        kind: &Kind,
        namespace: &str,
        owner: &Value,
    ) -> Result<Option<(Object<Workload>, Value)>, Refusal> {
        let [name, uid] = ["name", "uid"].map(|field| owner["metadata"][field].as_str().unwrap_or_default());
        if !is_object_name(name) {
            return Ok(None);
        }
        let key = Workload::key_for(kind.group, kind.name, &Key::new(namespace, name), uid);
        let found = self.client.get::<Value>(Workload::KIND, &key).await;
        let found =
            found.map_err(|failure| Refusal::Unreadable(format!("the Workload {}", key.name), failure.to_string()))?;
        Ok(found.and_then(|stored| {
            let decoded: Decoded<Workload> = serde_json::from_str(&stored.to_string()).ok()?;
            Some((decoded.into_object().ok()?, stored))
        }))
    }

    async fn find_default_queue(&self, namespace: &str) -> Result<IgnoredAny, Refusal> {
        let found = self.client.get(LocalQueue::KIND, &Key::new(namespace, DEFAULT_QUEUE)).await;
        found
            .map_err(|failure| Refusal::Unreadable(format!("the LocalQueue {DEFAULT_QUEUE}"), failure.to_string()))?
            .ok_or_else(|| Refusal::NoDefaultQueue(namespace.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_that_the_rules_could_not_write_to_is_malformed() {
        let is_well_formed = |namespace, object| {
            let request = json!({"uid": "u", "namespace": namespace, "userInfo": {}, "object": object});
            Review::deserialize(json!({"request": request})).unwrap().is_well_formed()
        };
        assert!(is_well_formed("team", json!({"metadata": {}})));
        assert!(!is_well_formed("team/pods", json!({"metadata": {}})));
        for object in [json!(1), json!({"metadata": {"labels": []}}), json!({"spec": {"template": "text"}})] {
            assert!(!is_well_formed("team", object.clone()), "{object}");
        }
    }
}
