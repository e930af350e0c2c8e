//! The kinds that a cluster may lack. Muster is ready without them, and follows their coming and going.

use std::collections::HashMap;

use futures::StreamExt;

use super::Link;
use super::cache::{Cache, Store};
use super::input::{Edit, Tracked};
use super::operator::Operator;
use super::provisioning::Filed;
use crate::api::autoscaling::{PodTemplate, ProvisioningRequest};
use crate::api::coscheduling::PodGroup;
use crate::api::kueue::ProvisioningRequestConfig;
use crate::api::queue_policy::QueuePolicy;
use crate::api::{Body, Kind};
use crate::cluster::watch::{Absence, Change, optional_changes};

#[derive(Default)]
pub struct Stores {
    pub provisioning_configs: Store<ProvisioningRequestConfig>,
    pub requests: Store<ProvisioningRequest>,
    pub pod_templates: Store<PodTemplate>,
    pub filed: Filed,
    pub coscheduling_groups: Store<PodGroup>,
    pub queue_policies: Store<QueuePolicy>,
    /// A kind has no entry until the server has answered for it. Its empty store means nothing until then.
    pub served: HashMap<&'static Kind, Result<(), Absence>>,
}

impl Stores {
    /// Nothing is decided before this, or a restart could evict work that a policy protects.
    pub fn knows_policies(&self) -> bool {
        self.served.contains_key(QueuePolicy::KIND)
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
}

pub(super) fn watch_all(link: &Link, coscheduling: bool) {
    watch::<ProvisioningRequestConfig>(link);
    watch::<ProvisioningRequest>(link);
    watch::<PodTemplate>(link);
    watch::<QueuePolicy>(link);
    if coscheduling {
        watch::<PodGroup>(link);
    }
}

fn watch<T: Tracked>(link: &Link) {
    let (inbox, mut changes) = (link.inbox.clone(), optional_changes::<T>(&link.client).boxed());
    super::background(async move {
        while let Some(change) = changes.next().await
            && inbox.send(Box::new(|operator| operator.observe_optional(change))).await.is_ok()
        {}
    });
}

impl Operator {
    fn observe_optional<T: Tracked>(&mut self, change: Result<Change<T>, Absence>) {
        let state = change.as_ref().map(drop).map_err(|absence| *absence);
        let before = self.world.cache.optional.served.insert(T::KIND, state);
        match change {
            Ok(change) => self.observe(change),
            Err(Absence::NotInstalled) => self.observe(Change::<T>::List(Vec::new())),
            // The objects are still there, so what was last seen of them holds.
            Err(Absence::Forbidden) => {}
        }
        // Readiness counts the kinds that are listed, and these have no part in it.
        self.listed.remove(T::KIND);
        if before == Some(state) {
            return;
        }
        let (kind, group) = (T::KIND.name, T::KIND.group);
        match (before, state) {
            (_, Err(Absence::Forbidden)) => tracing::warn!(kind, group, "no permission to watch an optional kind"),
            (Some(_), Err(Absence::NotInstalled)) => tracing::info!(kind, group, "an optional kind is gone"),
            (Some(_), Ok(())) => tracing::info!(kind, group, "an optional kind has appeared"),
            (None, _) => {}
        }
        self.reconsider_provisioning();
    }
}
