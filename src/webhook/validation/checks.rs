//! What the checks of queues and of Workloads share.

use crate::api::meta::names;
use crate::api::scheduling::Toleration;

/// An error names the field at fault.
pub type Checked = Result<(), String>;

pub fn require(holds: bool, fault: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(fault()) }
}

pub fn tolerations(field: &str, tolerations: &[Toleration]) -> Checked {
    tolerations.iter().try_for_each(|Toleration { key, value, .. }| {
        key.iter().filter(|key| !key.is_empty()).try_for_each(|key| names::key(field, key))?;
        value.iter().try_for_each(|value| names::value(field, value))
    })
}
