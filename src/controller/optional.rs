//! The kinds that a cluster may lack. Muster is ready without them, and follows their coming and going.

use std::collections::HashMap;

use futures::{StreamExt, future};

use super::Link;
use super::cache::{Cache, Store};
use super::input::{Edit, Kept, Tracked};
use super::operator::Operator;
use super::provisioning::Filed;
use crate::api::adapter::{self, Adapted};
use crate::api::autoscaling::{PodTemplate, ProvisioningRequest};
use crate::api::builtin::PodDisruptionBudget;
use crate::api::builtin::StatefulSet;
use crate::api::coscheduling::PodGroup;
use crate::api::kueue::ProvisioningRequestConfig;
use crate::api::queue_policy::QueuePolicy;
use crate::api::tekton::{Pipeline, Task};
use crate::api::{Body, Kind};
use crate::cluster::watch::{Absence, Change, Watchable, optional_changes};

#[derive(Clone, Default)]
pub struct Stores {
    pub provisioning_configs: Store<ProvisioningRequestConfig>,
    pub requests: Store<ProvisioningRequest>,
    pub pod_templates: Store<PodTemplate>,
    pub filed: Filed,
    pub coscheduling_groups: Store<PodGroup>,
    pub queue_policies: Store<QueuePolicy>,
    pub stateful_sets: Store<StatefulSet>,
    pub tasks: Store<Task>,
    pub pipelines: Store<Pipeline>,
    /// A kind has no entry until the server has answered for it. Its empty store means nothing until then.
    pub served: HashMap<&'static Kind, Result<(), Absence>>,
}

impl Stores {
    /// Nothing is decided before this, or a restart could evict work that a policy protects, or take work for deleted.
    pub fn is_read(&self) -> bool {
        let definitions = [Task::KIND, Pipeline::KIND].into_iter().filter(|_| reads_tekton());
        let adapted = adapter::all().iter().map(|adapter| &adapter.kind);
        definitions
            .chain(adapted)
            .chain([QueuePolicy::KIND, PodDisruptionBudget::KIND])
            .all(|kind| self.served.contains_key(kind))
    }

    /// Whether objects of a kind may exist, or have changed, without the cache showing it.
    pub fn is_forbidden(&self, kind: &Kind) -> bool {
        self.served.get(kind) == Some(&Err(Absence::Forbidden))
    }
}

macro_rules! optional {
    ($($kind:ident in $store:ident => $handler:ident,)*) => {
        $(impl Tracked for $kind {
            fn store(cache: &mut Cache) -> &mut Store<Self> {
                &mut cache.optional.$store
            }

            fn changed(operator: &mut Operator, edit: Edit<Self>) {
                operator.$handler(&edit);
            }
        })*
    };
}

optional! {
    ProvisioningRequestConfig in provisioning_configs => provisioning_sees_config,
    ProvisioningRequest in requests => provisioning_sees_filed,
    PodTemplate in pod_templates => provisioning_sees_filed,
    PodGroup in coscheduling_groups => coscheduling_sees,
    QueuePolicy in queue_policies => queue_policy_changed,
    StatefulSet in stateful_sets => stateful_set_changed,
    Task in tasks => run_defaults_changed,
    Pipeline in pipelines => run_defaults_changed,
}

/// The operator waits for the right to read QueuePolicies, since without them it would evict work that they protect.
pub(super) fn watch_all(link: &Link, coscheduling: bool) {
    let policies = optional_changes::<QueuePolicy>(&link.client, QueuePolicy::KIND).enumerate();
    let policies = policies.skip_while(|(tries, change)| {
        let is_forbidden = matches!(change, Err(Absence::Forbidden));
        if is_forbidden && *tries == 0 {
            tracing::error!("nothing is decided until Muster may list and watch queuepolicies.muster.dev");
        }
        future::ready(is_forbidden)
    });
    link.forward(policies, |operator, (_, change)| operator.observe_optional(QueuePolicy::KIND, change));
    watch_the_rest(link, coscheduling);
}

/// For a command that only looks, with whatever rights its user has.
pub(super) fn watch_visible(link: &Link) {
    watch::<QueuePolicy>(link, QueuePolicy::KIND);
    watch_the_rest(link, false);
}

fn watch_the_rest(link: &Link, coscheduling: bool) {
    watch::<PodDisruptionBudget>(link, PodDisruptionBudget::KIND);
    watch::<ProvisioningRequestConfig>(link, ProvisioningRequestConfig::KIND);
    watch::<ProvisioningRequest>(link, ProvisioningRequest::KIND);
    watch::<PodTemplate>(link, PodTemplate::KIND);
    if coscheduling {
        watch::<PodGroup>(link, PodGroup::KIND);
    }
    if reads_tekton() {
        watch::<Task>(link, Task::KIND);
        watch::<Pipeline>(link, Pipeline::KIND);
    }
    adapter::all().iter().for_each(|adapter| watch::<Adapted>(link, &adapter.kind));
}

/// Only a leader has any use for these.
pub(super) fn watch_stateful_sets(link: &Link) {
    watch::<StatefulSet>(link, StatefulSet::KIND);
}

fn reads_tekton() -> bool {
    adapter::all().iter().any(|adapter| adapter.rules.pods_like.is_some())
}

fn watch<T: Kept + Watchable>(link: &Link, kind: &'static Kind) {
    link.forward(optional_changes::<T>(&link.client, kind), move |operator, change| {
        operator.observe_optional(kind, change);
    });
}

impl Operator {
    pub(super) fn observe_optional<T: Kept>(&mut self, kind: &'static Kind, change: Result<Change<T>, Absence>) {
        let state = change.as_ref().map(drop).map_err(|absence| *absence);
        let before = self.world.cache.optional.served.insert(kind, state);
        match change {
            Ok(change) => self.take_in(kind, change),
            Err(Absence::NotInstalled) => self.take_in(kind, Change::<T>::List(Vec::new())),
            // The objects are still there, so what was last seen of them holds.
            Err(Absence::Forbidden) => {}
        }
        if before == Some(state) {
            return;
        }
        if [before, Some(state)].contains(&Some(Err(Absence::Forbidden))) {
            self.permission_changed(kind);
        }
        let (is_described, resource) = (adapter::of(kind).is_some(), kind.plural);
        let (kind, group) = (kind.name, kind.group);
        match (before, state) {
            (_, Err(Absence::Forbidden)) => tracing::warn!(kind, group, "no permission to watch an optional kind"),
            (Some(_), Err(Absence::NotInstalled)) => tracing::info!(kind, group, "an optional kind is gone"),
            (Some(_), Ok(())) => tracing::info!(kind, group, "an optional kind has appeared"),
            (None, Err(Absence::NotInstalled)) if is_described => {
                tracing::info!(kind, group, resource, "a described kind is not installed");
            }
            (None, _) => {}
        }
        self.reconsider_provisioning();
    }
}
