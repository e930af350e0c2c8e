//! The volume claims that Tekton makes for a run, before its first pod.

use crate::api::described::Blueprint;
use crate::api::quantity;
use crate::engine::resource_quota::{Footprint, Meter, PodClass};
use crate::engine::units::Amount;

/// What they count for in ResourceQuotas.
pub fn volume_claims(run: &Blueprint) -> Footprint {
    let workspaces = match run {
        Blueprint::TaskRun(spec) => spec.workspaces.as_slice(),
        Blueprint::PipelineRun(spec) => spec.workspaces.as_slice(),
        Blueprint::Sets(_) | Blueprint::Rendered(_) => &[],
    };
    let mut total = Footprint::default();
    let mut add = |key: &str, amount| {
        if let Some(meter) = Meter::parse(key) {
            total.add_to(&(PodClass::default(), meter), amount);
        }
    };
    for claim in workspaces.iter().filter_map(|workspace| workspace.volume_claim_template.as_ref()) {
        let storage = quantity::checked(&claim.spec.resources.requests).get(&"storage".into());
        add("count/persistentvolumeclaims", Amount::units(1));
        for (key, amount) in [("persistentvolumeclaims", Amount::units(1)), ("requests.storage", storage)] {
            add(key, amount);
            if let Some(class) = &claim.spec.storage_class_name {
                add(&format!("{class}.storageclass.storage.k8s.io/{key}"), amount);
            }
        }
    }
    total
}
