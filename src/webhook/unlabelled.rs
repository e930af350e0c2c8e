//! The rule for namespaces where an administrator has asked that all work be queued.

use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::Value;

use super::fields::MetaKey;
use super::owners::Ancestry;
use crate::api::keys;

/// The namespace label that opts in.
pub const OPT_IN: &str = "muster.dev/manage-unlabelled";
pub const DEFAULT_QUEUE: &str = "default";

const MIRROR: MetaKey = MetaKey::Annotation("kubernetes.io/config.mirror");

/// Whether an object that names no queue must go to the default queue.
pub fn needs_queue(object: &Value, creator: &UserInfo, ancestry: Ancestry) -> bool {
    // Anyone can write the annotation, but only a kubelet's is true.
    let is_mirror = MIRROR.of(object).is_some() && creator.groups.iter().flatten().any(|group| group == "system:nodes");
    !is_mirror && ancestry == Ancestry::Other
}

/// A member's queue counts only if its group names none, so the default queue need not exist for it.
pub fn is_member(object: &Value) -> bool {
    let names = |key| MetaKey::Label(key).of(object).is_some();
    object["kind"] == "Pod" && (names(keys::POD_GROUP) || names(keys::COSCHEDULING_GROUP))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_kubelets_mirror_pod_is_exempt() {
        let member_of = |group: &str| UserInfo { groups: Some(vec![group.into()]), ..UserInfo::default() };
        let mut pod = json!({});
        assert!(needs_queue(&pod, &member_of("system:nodes"), Ancestry::Other));
        MIRROR.set(&mut pod, "hash");
        assert!(needs_queue(&pod, &member_of("tenants"), Ancestry::Other));
        assert!(!needs_queue(&pod, &member_of("system:nodes"), Ancestry::Other));
    }
}
