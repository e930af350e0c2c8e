//! The rules for PodGroups.

use serde_json::{Value, json};

use super::fields::QUEUE;
use super::refusal::Refusal;
use crate::api::Body;
use crate::api::autoscaling::PodTemplate;
use crate::api::pod_template::Template;
use crate::cluster::client::{Client, Failure};

/// What the API server says before the cause, when it cannot decode a request or does not know one of its fields.
const UNDECODABLE: &str = "cannot be handled as a PodTemplate: ";

pub fn guard(old: &Value, new: &Value) -> Result<(), Refusal> {
    let released = matches!(old["status"]["phase"].as_str(), Some("Scheduling" | "Running"));
    if released && QUEUE.of(old).is_some() && QUEUE.of(old) != QUEUE.of(new) { Err(Refusal::Requeued) } else { Ok(()) }
}

/// Refuses a template that the API server would not take in a Job. Only it knows which fields its version has.
///
/// One that Muster cannot read is not sent on, since the group waits with that cause.
pub async fn check_templates(client: &Client, namespace: &str, group: &Value) -> Result<(), Refusal> {
    for subset in group["spec"]["subsets"].as_array().into_iter().flatten() {
        let readable = subset["template"].as_object().filter(|_| Template::of(&subset["template"]).0.is_ok());
        let Some(mut template) = readable.cloned() else { continue };
        // These have no effect, and come along when a whole pod is pasted in.
        template.retain(|field, _| !matches!(field.as_str(), "apiVersion" | "kind" | "status"));
        let probe = json!({"metadata": {"generateName": "muster-"}, "template": template});
        if let Err(Failure::Refused(why)) = client.dry_run(PodTemplate::KIND, namespace, &probe).await
            && let Some((_, cause)) = why.split_once(UNDECODABLE)
        {
            return Err(Refusal::Template(subset["name"].as_str().unwrap_or_default().into(), cause.into()));
        }
    }
    Ok(())
}
