//! The rules for PodGroups.

use serde_json::{Value, json};

use super::denial::Denial;
use super::fields::{QUEUE, items};
use crate::api::autoscaling::PodTemplate;
use crate::api::{Body, Template};
use crate::cluster::Client;

/// What the API server says before the cause, which would only puzzle the author of a PodGroup.
const PREAMBLE: &str = "cannot be handled as a PodTemplate: ";

pub fn is_released(group: &Value) -> bool {
    matches!(group["status"]["phase"].as_str(), Some("Scheduling" | "Running"))
}

pub fn guard(old: &Value, new: &Value) -> Result<(), Denial> {
    let is_moved = QUEUE.of(old).is_some() && QUEUE.of(old) != QUEUE.of(new);
    if is_released(old) && is_moved { Err(Denial::Requeued) } else { Ok(()) }
}

/// Refuses a template that the API server would not take in a Job. Only it knows which fields its version has.
///
/// One that Muster cannot read is not sent on, since the group waits with that cause.
pub async fn check_templates(client: &Client, namespace: &str, group: &Value) -> Result<(), Denial> {
    for subset in items(&group["spec"]["subsets"]) {
        let readable = subset["template"].as_object().filter(|_| Template::of(&subset["template"]).0.is_ok());
        let Some(mut template) = readable.cloned() else { continue };
        // These have no effect, and come along when a whole pod is pasted in.
        template.retain(|field, _| !matches!(field.as_str(), "apiVersion" | "kind" | "status"));
        let probe = json!({"metadata": {"generateName": "muster-"}, "template": template});
        if let Some(why) = client.decoding_fault(PodTemplate::KIND, namespace, &probe).await {
            let cause = why.split_once(PREAMBLE).map_or(&*why, |(_, cause)| cause);
            return Err(Denial::Template(subset["name"].as_str().unwrap_or_default().into(), cause.into()));
        }
    }
    Ok(())
}
