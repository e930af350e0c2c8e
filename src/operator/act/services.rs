//! Makes the Service of a group with a rendezvous. Services are not watched, so each look goes to the server.

use serde_json::json;

use crate::api::builtin::kinds::SERVICE;
use crate::api::rendezvous::{service, service_name};
use crate::cluster::client::Cause;
use crate::cluster::{Client, Failure, Target};

/// Only the owner reference makes a Service the group's. Any other is left as it is.
pub async fn ensure(client: &Client, group: &Target) -> Result<(), Failure> {
    let key = group.key.sibling(&service_name(&group.key.name));
    let taken =
        |why: &str| Failure::Refused(Cause::NameTaken, format!("Its rendezvous needs Service {}, {why}", key.name));
    let explained = |failure| match failure {
        Failure::Refused(cause, why) => {
            Failure::Refused(cause, format!("Its Service {} cannot be made: {why}", key.name))
        }
        other => other,
    };
    match client.get_metadata(SERVICE, &key).await.map_err(explained)? {
        Some(found) if found.is_deleting() => Err(taken("and one of that name is still being deleted")),
        Some(found) if found.controller.as_ref().is_some_and(|owner| owner.uid == group.uid) => Ok(()),
        Some(_) => Err(taken("and one of that name is not its own; delete that, or give the group another name")),
        None => {
            let mut service = service(&group.key, &group.uid);
            service["metadata"]["ownerReferences"] = json!([group.owner_reference()]);
            client.create(SERVICE, &key.namespace, &service).await.map(drop).map_err(explained)
        }
    }
}
