//! Why a request is refused, in the words that its sender reads.

use super::fields::MetaKey;
use crate::api::keys::{
    ELASTIC_GATE, GATE, PAUSED, POD_GROUP_NAME, POD_GROUP_TOTAL, QUEUE_NAME, REPLACEMENT_GATE, TOPOLOGY_GATE,
};
use crate::api::pod_template::MOST_BYTES;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("an Inquiry is never stored; create it in a dry run")]
    StoredInquiry,
    #[error("only Muster may unsuspend a Job that has the label {QUEUE_NAME}; it starts when its Workload is admitted")]
    Unsuspended,
    #[error("only Muster may release a {0} that has the label {QUEUE_NAME}; it starts when its Workload is admitted")]
    Released(&'static str),
    #[error("this {0} cannot be queued: {1}")]
    Unsupported(&'static str, &'static str),
    #[error(
        "the node selectors of work that has started cannot be changed; \
         annotate it {PAUSED}=true first"
    )]
    NodeSelectorChanged,
    #[error(
        "this would give a running {0} pods that it was not admitted with; annotate the queued object {PAUSED}=true first, \
         and make the change there"
    )]
    Outgrown(&'static str),
    #[error(
        "Muster does not queue this {0} of {1}, so the label {QUEUE_NAME} would hold nothing. Put the label in all its pod \
         templates, or ask an administrator to describe the kind or turn it off in Muster's `kinds`"
    )]
    UnsupportedKind(&'static str, &'static str),
    #[error("the label {QUEUE_NAME} of work that has started cannot be changed or removed")]
    Requeued,
    #[error("only Muster may remove the scheduling gate {GATE}; it does so when the pod is admitted")]
    Ungated,
    #[error(
        "only Muster may remove the scheduling gate {REPLACEMENT_GATE}; it does so when the pod that this one replaces \
         is gone, or its queue has room for both"
    )]
    Replaced,
    #[error("only Muster may remove the scheduling gate {ELASTIC_GATE}; it does so when there is quota for the pod")]
    Grown,
    #[error(
        "only Muster may remove the scheduling gate {TOPOLOGY_GATE}, or choose nodes for a pod that has it; \
         it does both when the pod is given its domain"
    )]
    Placed,
    #[error("a pod that sets spec.nodeName cannot wait for quota, so it is made once the pod that it replaces is gone")]
    BoundReplacement,
    #[error(
        "a queued Job may take {MOST_BYTES} bytes as JSON, and this one takes {0}; \
         move its data into a ConfigMap or a volume"
    )]
    TooLarge(usize),
    #[error("{0} cannot be changed on work that Muster manages")]
    KeyChanged(MetaKey),
    #[error("a pod that waits for Muster cannot set spec.nodeName; choose its node with spec.nodeSelector")]
    Bound,
    #[error("{POD_GROUP_NAME} is {0:?}, which is not a valid object name: use up to 253 of a-z, 0-9, '-' and '.'")]
    GroupName(String),
    #[error("a pod with {POD_GROUP_NAME} needs the annotation {POD_GROUP_TOTAL}, set to a positive whole number")]
    GroupTotal,
    #[error("in the template of the subset {0}: {1}")]
    Template(String, String),
    #[error(
        "all work in the namespace {0} must be queued, and it has no LocalQueue named default; \
         set the label {QUEUE_NAME}, or ask an administrator for that queue"
    )]
    NoDefaultQueue(String),
    #[error("Muster has no description of this kind; give `muster run` the same --kinds as `muster webhooks`")]
    Undescribed,
    #[error(
        "only Muster may {0} while the Workload holds quota; set its spec.active to false, and wait until it has stopped"
    )]
    Reserved(&'static str),
    #[error("{0}")]
    Invalid(String),
    #[error("Muster cannot read {0}: {1}; try again")]
    Unreadable(String, String),
}

impl Denial {
    /// The HTTP status and reason. Some controllers give up for good on a 403, so a passing failure is not one.
    pub fn status(&self) -> (u16, &'static str) {
        match self {
            Self::Unreadable(..) => (500, "InternalError"),
            Self::Invalid(_) => (422, "Invalid"),
            _ => (403, "Forbidden"),
        }
    }
}
