//! Which gated pods a reservation has room for.

use super::gates::{is_alike, set_name};
use super::owner::Owner;
use crate::api::kueue::PodSet;
use crate::api::{Object, Pod, PodTemplate, Template, Workload};
use crate::state::PodRef;
use crate::state::admission::reserved_count;
use crate::state::pods::count;

/// How many more pods each pod set of a Workload has quota for.
pub struct Vacancies<'a>(pub Vec<Vacancy<'a>>);

pub struct Vacancy<'a> {
    pub set: &'a PodSet,
    /// How many pods it has quota for in all.
    pub room: u32,
    pub left: u32,
}

impl<'a> Vacancies<'a> {
    /// Quota that the owner has no more use for is left out, since it may be given away at any moment.
    pub fn new(workload: &'a Workload, owner: &Owner, admitted: &[&PodRef]) -> Self {
        let vacancy = |(index, set): (usize, &'a PodSet)| {
            let live = admitted.iter().filter(|pod| pod.body.is_live() && set_name(pod) == set.name);
            let most = owner.sets.get(index).map_or(0, |owned| owned.most);
            let room = reserved_count(workload, set).min(most);
            Vacancy { set, room, left: room.saturating_sub(count(live)) }
        };
        Self(workload.spec.pod_sets.iter().enumerate().map(vacancy).collect())
    }

    /// The pod set that takes this pod.
    pub fn take(&mut self, pod: &Object<Pod>) -> Option<&'a str> {
        let template = pod.body.template.as_ref()?;
        self.take_where(|set| covers(&set.template, template))
    }

    pub fn take_where(&mut self, test: impl Fn(&PodSet) -> bool) -> Option<&'a str> {
        let vacancy = self.0.iter_mut().find(|vacancy| vacancy.left > 0 && test(vacancy.set))?;
        vacancy.left -= 1;
        Some(&vacancy.set.name)
    }
}

/// Whether the pod set of a Workload has quota for a pod. One that was adopted shows what its admission added.
fn covers(set: &Template, pod: &Template) -> bool {
    let adds_to = |(set, pod): (&PodTemplate, &PodTemplate)| {
        set.is_marked && set.needs == pod.needs && pod.scheduling.is_within(&set.scheduling)
    };
    is_alike(set, pod) || set.get().zip(pod.get()).is_some_and(adds_to)
}
