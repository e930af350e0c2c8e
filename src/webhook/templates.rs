//! The rule for Deployments and StatefulSets, whose pods are queued one by one.

use serde_json::Value;

use super::fields::{Mark, QUEUE};
use crate::api::keys;

pub const INHERITED: [Mark; 2] = [QUEUE, Mark::Label(keys::PRIORITY_CLASS)];

/// Copies the labels that queue a pod from its owner to the owner's template.
pub fn label(owner: &mut Value) {
    if QUEUE.of(owner).is_none() {
        return;
    }
    for mark in INHERITED {
        if let Some(value) = mark.of(owner).map(str::to_owned) {
            mark.set(&mut owner["spec"]["template"], &value);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_owners_labels_win_and_the_templates_others_stay() {
        let labels = |queue| json!({"labels": {keys::QUEUE_NAME: queue, keys::PRIORITY_CLASS: "low"}});
        let mut owner = json!({"metadata": {}, "spec": {"template": {"metadata": labels("old")}}});
        QUEUE.set(&mut owner, "new");
        label(&mut owner);
        assert_eq!(owner["spec"]["template"]["metadata"], labels("new"));
    }
}
