//! Hands the queue of a Deployment, a CronJob or an object of a described kind down to what it makes.

use serde_json::{Value, json};

use super::denial::Denial;
use super::fields::{MetaKey, QUEUE};
use super::owners::controller_of;
use super::reader::Reader;
use crate::api::keys;

pub const HELD_BY_PARENT: MetaKey = MetaKey::Annotation(keys::HELD_BY_PARENT);
/// What the pods of a Deployment or a StatefulSet get.
pub const OF_PODS: &[MetaKey] = &[QUEUE, MetaKey::Label(keys::PRIORITY_CLASS)];
pub const OF_WORK: &[MetaKey] = &[QUEUE, MetaKey::Label(keys::PRIORITY_CLASS), MetaKey::Label(keys::MAX_EXEC_TIME)];

/// Copies a maker's labels to a template in its spec, so that what it makes is refused, and not let past, while Muster is down.
///
/// The template of a StatefulSet that Kueue has seen brings its pods to the webhook already. A label would restart them.
pub fn label_template(maker: &mut Value, template: &str, labels: &[MetaKey]) {
    let is_marked = maker["kind"] == "StatefulSet" && HELD_BY_PARENT.of(&maker["spec"][template]).is_some();
    if QUEUE.of(maker).is_some() && !is_marked {
        let mut copy = json!({});
        fill_in(&mut copy, maker, labels.iter().copied());
        json_patch::merge(maker, &json!({"spec": {template: copy}}));
    }
}

/// Gives a new object that names no queue the labels of its maker. A CronJob may be older than Muster.
pub async fn inherit(reader: &Reader<'_>, object: &mut Value) -> Result<(), Denial> {
    let reference = controller_of(object).filter(|it| QUEUE.of(object).is_none() && reader.maker_kind(it).is_some());
    let Some(reference) = reference else { return Ok(()) };
    let maker = reader.owner(&reference).await?.unwrap_or_default();
    if maker["metadata"]["uid"] == *reference.uid && QUEUE.of(&maker).is_some() {
        fill_in(object, &maker, OF_WORK.iter().copied());
    }
    Ok(())
}

/// Copies those of the keys that `object` lacks.
pub fn fill_in(object: &mut Value, from: &Value, keys: impl Iterator<Item = MetaKey>) {
    for key in keys {
        if let Some(value) = key.of(from).filter(|_| key.of(object).is_none()) {
            key.set(object, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owners_labels_win_and_the_templates_others_stay() {
        let labels = |queue| json!({"labels": {keys::QUEUE_NAME: queue, keys::PRIORITY_CLASS: "low"}});
        let mut owner = json!({"metadata": {}, "spec": {"template": {"metadata": labels("old")}}});
        QUEUE.set(&mut owner, "new");
        label_template(&mut owner, "template", OF_PODS);
        assert_eq!(owner["spec"]["template"]["metadata"], labels("new"));
    }
}
