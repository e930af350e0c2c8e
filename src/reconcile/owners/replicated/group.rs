//! The pods of a StatefulSet, or of one group of a LeaderWorkerSet, as their Workload sees them.

use super::maker::Maker;
use crate::api::kueue::PodSet;
use crate::api::kueue::conditions::PODS_READY;
use crate::api::pod_template::{PodClaim, PodTemplate};
use crate::api::replicated::{Role, is_a_copy};
use crate::api::{Key, Object, Template, Workload};
use crate::engine::units::{Amount, Time};
use crate::engine::workload::Start;
use crate::reconcile::marks;
use crate::reconcile::owners::job::{is_gang, schedule_timeout};
use crate::reconcile::owners::shared::gates::{admitted_set, set_name, waiting};
use crate::reconcile::owners::shared::owner::queue_label;
use crate::reconcile::owners::shared::{OwnedSet, Owner, Pods, Progress, Vacancies, prebuilt};
use crate::state::naming::is_plain_group;
use crate::state::pods::{count, is_alive};
use crate::state::{Cache, IndexKey, PodRef, State, admission};

pub struct Replicas<'a> {
    pub owner: Owner<'a>,
    pub workload: Option<&'a Object<Workload>>,
    /// Those that are not being deleted, and have not ended.
    pub released: Vec<&'a PodRef>,
    pub waiting: Vec<&'a PodRef>,
}

impl<'a> Replicas<'a> {
    /// `None` once it has no pods and will have none.
    pub fn of(state: &'a State, key: &Key, maker: Maker<'a>) -> Option<Self> {
        let (cache, mut owner) = (&state.cache, maker.owner());
        let workload = cache.workloads.get(key).map(|found| &**found).filter(|found| is_plain_group(found));
        let pods = Vec::from_iter(cache.pod_index.get(&IndexKey::PlainGroup(key.clone())).filter(|pod| is_alive(pod)));
        if pods.is_empty() && !(maker.keeps_group() && owner.queue.is_some()) {
            return None;
        }
        owner.queue = owner.queue.or_else(|| queue_label(&pods.first()?.meta));
        (owner.workload, owner.is_plain_group, owner.start, owner.rests_at) =
            (key.clone(), true, Start::Gang, Time::default());
        (owner.is_prebuilt, owner.is_elastic) = (is_a_copy(owner.meta), !is_a_copy(owner.meta));
        owner.is_seated = matches!(maker, Maker::Leading(..)) || is_gang(cache, owner.meta);
        owner.outruns_old_pods = true;
        let released = Vec::from_iter(pods.iter().copied().filter(|pod| pod.body.gated.is_none()));
        let mut group = Self { owner, workload, released, waiting: waiting(pods.into_iter()) };
        group.owner.sets = group.sets(state, maker);
        group.owner.progress = group.progress(state);
        group.offer_pods();
        Some(Self { owner: group.owner.without_growth(workload), ..group })
    }

    fn sets(&self, state: &State, maker: Maker<'a>) -> Vec<OwnedSet<'a>> {
        let owned = |role: &'a Role, template: &'a Template| {
            let count = maker.wanted(&state.cache, &self.owner.workload, role);
            let pods = Pods { name: role.name.into(), template, count, min_count: count, exist: false };
            OwnedSet { pods, least: count, most: count, source: role.source.clone() }
        };
        let roles = maker.roles();
        let is_kept = |it: &&Object<Workload>| {
            self.owner.is_prebuilt || (it.body.status.reservation().is_some() && self.goes_on(&state.cache, roles, it))
        };
        match self.workload.filter(is_kept).map(|workload| &workload.body.spec.pod_sets) {
            None => roles.iter().map(|role| owned(role, &role.template)).collect(),
            Some(stored) if self.owner.is_prebuilt || !has_names(roles, stored) => {
                stored.iter().map(|set| admitted_set(set, set.count, false)).collect()
            }
            Some(stored) => roles.iter().zip(stored).map(|(role, set)| owned(role, &set.template)).collect(),
        }
    }

    /// Whether it keeps its reservation. A rollout replaces pods under that, so it queues again for new templates only if
    /// no pod runs, or a new pod needs a resource, a claim or nodes that its flavors are not for.
    fn goes_on(&self, cache: &Cache, roles: &[Role], workload: &Object<Workload>) -> bool {
        let stored = &workload.body.spec.pod_sets;
        let pairs = || roles.iter().zip(stored);
        let is_same =
            has_names(roles, stored) && pairs().all(|(role, set)| prebuilt::is_for(set, &role.template, false));
        let needs_flavor = |(role, set): (&Role, &PodSet)| {
            let [new, old] =
                [&role.template, &set.template].map(|it| it.get().map(prebuilt::requests).unwrap_or_default());
            let is_new = |claim: &PodClaim| set.template.claims().iter().all(|old| old.source != claim.source);
            let strays = |own: &PodTemplate| {
                let marks = marks::of_admission(cache, workload, &set.name, &own.scheduling);
                let mut wanted = own.scheduling.node_selector.iter();
                marks.is_some_and(|it| wanted.any(|(key, value)| it.scheduling.node_selector.get(key) != Some(value)))
            };
            new.iter().any(|(resource, amount)| amount > Amount::ZERO && old.get(resource) == Amount::ZERO)
                || role.template.claims().iter().any(is_new)
                || role.template.get().is_some_and(strays)
        };
        let fits = || self.waiting.is_empty() || (has_names(roles, stored) && !pairs().any(needs_flavor));
        is_same || (!self.released.is_empty() && fits())
    }

    /// Pods come one after another, so none is missed. Once all have run, a rollout that is stuck must not cost the others
    /// their places.
    fn progress(&self, state: &State) -> Option<Progress> {
        let ready = count(self.released.iter().filter(|pod| state.is_up(pod)));
        let has_run = self.workload.is_some_and(|it| it.body.status.conditions.is_true(PODS_READY));
        let of = self.owner.sets.iter().map(|set| set.most).fold(0, u32::saturating_add);
        let bind_within = self.owner.is_seated.then(|| schedule_timeout(self.owner.meta));
        (!has_run || ready == 0).then_some(Progress { ready, of, absent: 0, bind_within })
    }

    /// A pod may be larger than its template was, so each is given room like a replacement before it is released.
    fn offer_pods(&mut self) {
        let is_running = |it: &&Object<Workload>| admission::may_run(it) && it.body.status.reservation().is_some();
        if let Some(workload) = self.workload.filter(is_running) {
            let mut vacancies = Vacancies::new(&workload.body, &self.owner, &self.released);
            let has_place = |pod: &&PodRef| vacancies.take_where(|set| set.name == set_name(pod)).is_some();
            self.owner.replacements = self.waiting.iter().copied().filter(has_place).collect();
        }
    }
}

fn has_names(roles: &[Role], stored: &[PodSet]) -> bool {
    roles.iter().map(|role| role.name).eq(stored.iter().map(|set| &*set.name))
}
