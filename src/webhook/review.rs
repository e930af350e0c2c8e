//! Answers one AdmissionReview: reads what its rule needs, applies the rule, and words the response.

use k8s_openapi::ByteString;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::fields::{QUEUE, is_object_name};
use super::owners::Ancestry;
use super::refusal::Refusal;
use super::unlabelled::DEFAULT_QUEUE;
use super::{Hook, adapted, jobs, owners, pods, strangers, templates, unlabelled};
use crate::api::kueue::LocalQueue;
use crate::api::meta::Key;
use crate::api::{Body, adapter};
use crate::cluster::client::Client;

#[derive(Deserialize)]
pub struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    namespace: String,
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
        is_object_name(&self.request.namespace)
            && written.into_iter().all(is_map)
            && in_template.iter().all(|pointer| is_map(pointer))
    }
}

pub struct Reviewer {
    pub client: Client,
    /// The one user who may start work.
    pub muster: String,
}

impl Reviewer {
    pub async fn answer(&self, hook: Hook, Review { request }: Review) -> Value {
        let mut response = match self.apply(hook, &request).await {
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
        if matches!(hook, Hook::WarnStranger) {
            response["warnings"] = Value::from_iter(strangers::warning(&request.object));
        }
        response["uid"] = request.uid.into();
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }

    /// The object as it should be stored.
    async fn apply(&self, hook: Hook, request: &Request) -> Result<Value, Refusal> {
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
            Hook::SuspendJob => jobs::suspend(old, &mut object),
            Hook::LabelTemplate => templates::label(&mut object),
            Hook::WarnStranger => {}
            _ if is_muster => {}
            Hook::HoldAdapted | Hook::GuardAdapted if !matches!(ancestry().await?, Ancestry::Other) => {}
            Hook::HoldAdapted => adapted::hold(adapter()?, old, &mut object)?,
            Hook::GuardAdapted => adapted::guard(adapter()?, old, &object)?,
            Hook::GuardJob => jobs::guard(old, &object)?,
            Hook::GuardGroup => super::groups::guard(old, &object)?,
            Hook::GuardPod => pods::guard(old, &object)?,
            Hook::GatePod => pods::gate(&mut object, ancestry().await?)?,
            Hook::DefaultQueue => {
                if unlabelled::needs_queue(&object, user_info, ancestry().await?) {
                    if !unlabelled::is_member(&object) {
                        self.find_default_queue(namespace).await?;
                    }
                    QUEUE.set(&mut object, DEFAULT_QUEUE);
                }
            }
        }
        Ok(object)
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
