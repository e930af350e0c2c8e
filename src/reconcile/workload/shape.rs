//! What a Workload asks of the engine.

use super::observed::Observed;
use super::{joining, topology};
use crate::engine::workload::Shape;
use crate::reconcile::owners::shared::{Pods, demand};
use crate::state::{Parked, State};

pub fn shape(state: &State, observed: &Observed) -> Result<Shape, Parked> {
    let owner = observed.owner.as_ref();
    let sets = observed.object.body.spec.pod_sets.iter().enumerate().map(|(index, set)| {
        let count = observed.most(index, set);
        let owned = owner.and_then(|owner| owner.sets.get(index));
        let min_count = owned.map(|owned| owned.least).or(set.min_count).unwrap_or(count);
        Pods {
            name: set.name.as_str().into(),
            template: &set.template,
            count,
            min_count,
            exist: owned.is_some_and(|owned| owned.pods.exist),
        }
    });
    let mut shape = demand::shape(&state.cache, &observed.object.meta.namespace, owner, sets)?;
    // A ResourceQuota counts a gated pod already, and it is not known how many of a group's are still to be made.
    if owner.is_some_and(|owner| owner.is_plain_group) {
        shape.pod_sets.iter_mut().for_each(|set| set.usage = Default::default());
    }
    topology::add_requests(state, observed, &mut shape)?;
    joining::restrict(&state.cache, observed, &mut shape)?;
    Ok(shape)
}
