//! Makes the pods of a queued StatefulSet or LeaderWorkerSet members of their group, in the way that Kueue does.

use serde::Deserialize;
use serde_json::{Value, json};

use super::denial::Denial;
use super::fields::MetaKey::{Annotation, Label};
use super::fields::QUEUE;
use super::owners::controller_of;
use super::reader::Reader;
use crate::api::meta::names::is_object_name;
use crate::api::replicated::{LeaderWorkerSet, MAIN, SET_NAME, StatefulSet, group_key};
use crate::api::{Body, Meta, keys};

pub const TEMPLATES: [&str; 2] = ["leaderTemplate", "workerTemplate"];

/// Gives the queue label to the templates that lack one. To change one would restart the pods, whose Workloads follow
/// the object's own label anyway.
pub fn label_templates(set: &mut Value) {
    let Some(queue) = QUEUE.of(set).map(str::to_owned) else { return };
    for field in TEMPLATES {
        let template = set.pointer_mut(&format!("/spec/leaderWorkerTemplate/{field}"));
        if let Some(template) = template.filter(|it| it.is_object() && QUEUE.of(it).is_none()) {
            json_patch::merge(template, &json!({"metadata": {"labels": {keys::QUEUE_NAME: queue}}}));
        }
    }
}

/// For a new pod that is to be gated. One that names a group by itself stays in that.
pub async fn enrol(reader: &Reader<'_>, pod: &mut Value) -> Result<(), Denial> {
    let groups = [keys::POD_GROUP, keys::COSCHEDULING_GROUP, keys::POD_GROUP_NAME].map(Label);
    if groups.into_iter().chain([Annotation(keys::POD_GROUP_NAME)]).any(|key| key.of(pod).is_some()) {
        return Ok(());
    }
    let member = match Label(SET_NAME).of(pod).filter(|name| is_object_name(name)) {
        Some(name) if reader.kinds.has_leader_worker_sets => of_leader_worker_set(reader, name, pod).await?,
        _ => of_stateful_set(reader, pod).await?,
    };
    if let Some((group, size, role)) = member {
        let size = size.max(1).to_string();
        let marks = [(keys::POD_GROUP_NAME, &*group), (keys::PREBUILT, &group), (keys::POD_GROUP_TOTAL, &size)];
        for (key, value) in marks.into_iter().chain([(keys::ROLE, role), (keys::SERVING, "true")]) {
            Annotation(key).set(pod, value);
        }
    }
    Ok(())
}

/// The name and size of a pod's group, and its pod set there.
type Member = (String, u32, &'static str);

fn queued<T: Body>(maker: Option<Value>) -> Option<(Meta, T)> {
    let maker = maker.filter(|maker| QUEUE.of(maker).is_some())?;
    Meta::deserialize(&maker["metadata"]).ok().zip(T::deserialize(&maker).ok())
}

async fn of_stateful_set(reader: &Reader<'_>, pod: &Value) -> Result<Option<Member>, Denial> {
    let Some(reference) = controller_of(pod).filter(|it| it.is(StatefulSet::KIND)) else { return Ok(None) };
    let maker = queued::<StatefulSet>(reader.owner(&reference).await?).filter(|(meta, _)| meta.uid == reference.uid);
    Ok(maker.map(|(meta, set)| (group_key(&meta, None).name.to_string(), set.pods.count, MAIN)))
}

async fn of_leader_worker_set(reader: &Reader<'_>, name: &str, pod: &Value) -> Result<Option<Member>, Denial> {
    let maker = queued::<LeaderWorkerSet>(reader.get(LeaderWorkerSet::KIND, name).await?);
    Ok(maker.and_then(|(meta, set)| {
        let label = |key: &str| pod["metadata"]["labels"][key].as_str();
        let (index, role) = set.place_of(pod["metadata"]["name"].as_str().unwrap_or_default(), label)?;
        Some((group_key(&meta, Some(index)).name.to_string(), set.roles.iter().map(|role| role.count).sum(), role))
    }))
}
