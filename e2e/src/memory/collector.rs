//! Stands in for the garbage collector: deletion in the background, in the foreground, and with orphaning.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    api::{Api, FOREGROUND, ORPHAN, Write},
    edit::retain,
    refusal::Result,
    store::Object,
};
use crate::View;

/// The real one follows every kind, and is often the last to act.
const DELAY: Duration = Duration::from_millis(20);

pub async fn run(api: Arc<Api>) {
    let mut seen = 0;
    loop {
        api.store.changed(&[], &mut seen).await;
        tokio::time::sleep(DELAY).await;
        let all = Vec::from_iter(api.store.kinds().into_iter().flat_map(|kind| api.store.list(kind, "")));
        let by_uid = all.iter().map(|object| (object.uid(), object)).collect();
        for object in &all {
            if collect(&api, &by_uid, object).await.is_err() {
                seen = 0;
            }
        }
    }
}

fn owners(object: &Object) -> &[Value] {
    object.items("/metadata/ownerReferences")
}

async fn collect(api: &Api, all: &HashMap<&str, &Object>, object: &Object) -> Result<()> {
    let owner = |reference: &Value| all.get(reference.text("/uid"));
    let is_orphaning = |reference: &Value| owner(reference).is_some_and(|it| it.has_finalizer(ORPHAN));
    let is_lost = |reference: &Value| match owner(reference) {
        Some(owner) => owner.has_finalizer(FOREGROUND),
        // An owner of a kind that is not served cannot be looked up.
        None => api.store.resources(reference.text("/apiVersion")).values().any(|it| reference["kind"] == it.kind.name),
    };
    let dependents = || all.values().flat_map(|other| owners(other)).filter(|it| it.text("/uid") == object.uid());
    let drop_from = async |list: &str, goes: &dyn Fn(&Value) -> bool| {
        let edit = |current: &mut Value| {
            current["metadata"]["uid"] = object.uid().into();
            retain(&mut current["metadata"][list], |item| !goes(item));
            Ok(())
        };
        api.update(Write::to(object), edit).await.map(drop)
    };

    let references = owners(object);
    if !references.is_empty() && references.iter().all(is_lost) {
        if !object.is_terminating() {
            let is_awaited = references.iter().any(|it| owner(it).is_some()) && dependents().next().is_some();
            let policy = if is_awaited { "Foreground" } else { "Background" };
            let options = json!({"propagationPolicy": policy, "preconditions": {"uid": object.uid()}});
            api.delete(Write::to(object), &options).await?;
        }
    } else if references.iter().any(|it| is_orphaning(it) || is_lost(it)) {
        drop_from("ownerReferences", &|it| is_orphaning(it) || is_lost(it)).await?;
    }
    if object.has_finalizer(ORPHAN) && dependents().next().is_none() {
        drop_from("finalizers", &|it| it == ORPHAN).await?;
    }
    if object.has_finalizer(FOREGROUND) && dependents().all(|it| it["blockOwnerDeletion"] != true) {
        drop_from("finalizers", &|it| it == FOREGROUND).await?;
    }
    Ok(())
}
