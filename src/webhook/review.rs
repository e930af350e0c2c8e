//! Answers one AdmissionReview: reads what its rule needs, applies the rule, and words the response.

use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::ByteString;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::denial::Denial;
use super::fields::QUEUE;
use super::hook::Hook;
use super::owners::{self, Ancestry};
use super::reader::Reader;
use super::replacements::{self, Terminating};
use super::topology;
use super::unlabelled::{self, DEFAULT_QUEUE};
use super::warnings::of_new_work;
use super::{
    described, groups, in_use, inheritance, jobs, pods, reapply, replicated, unsupported, validation, workloads,
};
use crate::api::kueue::LocalQueue;
use crate::api::meta::names::is_object_name;
use crate::api::{Body, Job};
use crate::cluster::Client;
use crate::settings::Settings;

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
    #[serde(default)]
    dry_run: bool,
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

/// From the question of an Inquiry to its answer.
pub type Answerer = Arc<dyn Fn(Value) -> BoxFuture<'static, Value> + Send + Sync>;

pub struct Reviewer {
    pub answerer: Option<Answerer>,
    pub client: Client,
    settings: Settings,
    /// The one user who may start work.
    pub muster: String,
    pub terminating: Terminating,
}

impl Reviewer {
    pub async fn new(client: Client, settings: Settings) -> Result<Self, String> {
        let muster = client.user_name().await;
        let muster =
            muster.map_err(|why| format!("cannot learn Muster's own user name from a SelfSubjectReview: {why}"))?;
        Ok(Self { answerer: None, client, settings, muster, terminating: Terminating::default() })
    }

    pub async fn answer(&self, hook: Hook, Review { request }: Review) -> Value {
        let mut warnings = Vec::new();
        let mut response = match self.apply(hook, &request, &mut warnings).await {
            Ok(object) if object == request.object => json!({"allowed": true}),
            Ok(object) => {
                let patch = json_patch::diff(&request.object, &object).to_string();
                json!({"allowed": true, "patchType": "JSONPatch", "patch": ByteString(patch.into_bytes())})
            }
            Err(denial) => {
                tracing::debug!(namespace = request.namespace, ?hook, %denial, "refused");
                let (code, reason) = denial.status();
                json!({"allowed": false, "status": {"code": code, "reason": reason, "message": denial.to_string()}})
            }
        };
        response["warnings"] = warnings.into();
        response["uid"] = request.uid.into();
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }

    /// The object as it should be stored.
    async fn apply(&self, hook: Hook, request: &Request, warnings: &mut Vec<String>) -> Result<Value, Denial> {
        let Request { namespace, user_info, old_object: old, .. } = request;
        let mut object = request.object.clone();
        let (client, kinds) = (&self.client, self.settings.kinds);
        let reader = &Reader { client, kinds, namespace };
        let ancestry = || owners::trace(reader, &request.object);
        let is_muster = user_info.username.as_ref() == Some(&self.muster);
        let described = || kinds.of_object(&request.object).ok_or(Denial::Undescribed);
        match hook {
            // Its controller suspends and resumes a Job that is part of an object of a described kind.
            Hook::SuspendJob | Hook::GuardJob
                if !is_muster
                    && owners::controller_of(&object).is_some_and(|owner| kinds.of_owner(&owner).is_some())
                    && matches!(ancestry().await?, Ancestry::Described(_)) => {}
            Hook::SuspendJob if QUEUE.of(old).is_none() || QUEUE.of(&object).is_none() => {
                jobs::suspend(old, &mut object)?
            }
            Hook::SuspendJob if is_muster => reapply::keep_managers(old, &mut object),
            Hook::SuspendJob => {
                let stored = reader.workload(Job::KIND.group, Job::KIND.name, old).await?;
                warnings.extend(jobs::keep_edits(old, &mut object, stored));
            }
            Hook::LabelTemplate => inheritance::label_template(&mut object, "template", inheritance::OF_PODS),
            Hook::LabelJobTemplate => inheritance::label_template(&mut object, "jobTemplate", inheritance::OF_WORK),
            Hook::LabelGroupTemplates if kinds.has_leader_worker_sets => replicated::label_templates(&mut object),
            Hook::LabelGroupTemplates => {}
            Hook::InheritQueue => inheritance::inherit(reader, &mut object).await?,
            Hook::HoldKind if is_muster => reapply::keep_managers(old, &mut object),
            Hook::AddFinalizer => in_use::add_finalizer(&mut object),
            Hook::AnswerInquiry => {
                let answerer = self.answerer.as_ref().filter(|_| request.dry_run).ok_or(Denial::StoredInquiry)?;
                let mut question = std::mem::replace(&mut object["question"], json!({}));
                json_patch::merge(&mut question, &json!({"namespace": request.namespace}));
                object["answer"] = answerer(question).await;
            }
            _ if is_muster => {}
            Hook::GuardWorkload => workloads::guard(old, &object, is_muster)?,
            Hook::Validate => validation::check(old, &object)?,
            Hook::HoldKind | Hook::RefuseKind if ancestry().await? != Ancestry::Other => {}
            Hook::RefuseKind => unsupported::check(kinds, &object)?,
            Hook::HoldKind => {
                let described = described()?;
                if described.is_queued(old) && QUEUE.of(&object).is_some() {
                    let stored = reader.workload(described.kind.group, described.kind.name, old).await?;
                    warnings.extend(described::keep_edits(described, old, &mut object, stored));
                }
                described::hold(described, old, &mut object)?
            }
            Hook::GuardKind => match ancestry().await? {
                Ancestry::Other => described::guard(described()?, old, &object)?,
                Ancestry::Described(_) => described::guard_part(described()?, old, &object)?,
                _ => {}
            },
            Hook::GuardChildJob => {
                if matches!(ancestry().await?, Ancestry::Described(_)) {
                    return Err(Denial::Outgrown(Job::KIND.name));
                }
            }
            Hook::GuardScale => guard_scale(reader, request).await?,
            Hook::GuardJob => jobs::guard(old, &object)?,
            Hook::GuardGroup => groups::guard(old, &object)?,
            Hook::GateReplacement => self.terminating.gate(&mut object)?,
            Hook::GuardTopology => topology::guard(old, &object)?,
            Hook::GuardReplacement => replacements::guard(old, &object)?,
            Hook::CheckTemplates => groups::check_templates(client, namespace, &object).await?,
            Hook::GuardPod => pods::guard(old, &object)?,
            Hook::DisownPod => pods::disown(&mut object),
            Hook::ReapplyPod => pods::put_back(old, &mut object),
            Hook::GatePod => {
                let ancestry = ancestry().await?;
                if ancestry == Ancestry::Other {
                    replicated::enrol(reader, &mut object).await?;
                }
                pods::gate(&mut object, ancestry)?
            }
            Hook::DefaultQueue => {
                if unlabelled::needs_queue(&object, user_info, ancestry().await?) {
                    give_queue(reader, &mut object).await?;
                }
            }
        }
        warnings.extend((old.is_null() && !is_muster).then(|| of_new_work(hook, &object)).flatten());
        Ok(object)
    }
}

/// A Scale shows nothing of its object but the name.
async fn guard_scale(reader: &Reader<'_>, Request { resource, object, .. }: &Request) -> Result<(), Denial> {
    let mut kinds = reader.kinds.described.iter();
    let described = kinds.find(|it| resource["group"] == it.kind.group && resource["resource"] == it.kind.plural);
    let name = object["metadata"]["name"].as_str().filter(|name| is_object_name(name));
    let (described, name) = described.zip(name).ok_or(Denial::Undescribed)?;
    described::guard_scale(described, &reader.get(&described.kind, name).await?.unwrap_or_default())
}

/// Gives an object that names no queue that of its maker, or else the default one.
async fn give_queue(reader: &Reader<'_>, object: &mut Value) -> Result<(), Denial> {
    inheritance::inherit(reader, object).await?;
    if QUEUE.of(object).is_some() {
        return Ok(());
    }
    if !unlabelled::is_member(object) && reader.get::<IgnoredAny>(LocalQueue::KIND, DEFAULT_QUEUE).await?.is_none() {
        return Err(Denial::NoDefaultQueue(reader.namespace.into()));
    }
    QUEUE.set(object, DEFAULT_QUEUE);
    Ok(())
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
