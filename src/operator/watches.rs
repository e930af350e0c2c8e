//! Opens the watches. Muster is ready without the kinds that a cluster may lack, and follows their coming and going.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, future};
use tokio::sync::mpsc;

use super::watched::{EachKind, REQUIRED, Tracked, Watched, each_required};
use crate::api::autoscaling::{PodTemplate, ProvisioningRequest};
use crate::api::budget::Budget;
use crate::api::builtin::PodDisruptionBudget;
use crate::api::described::Kinds;
use crate::api::devices::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use crate::api::history::RunBatch;
use crate::api::kueue::{ProvisioningRequestConfig, Topology};
use crate::api::queue_policy::QueuePolicy;
use crate::api::replicated::{LeaderWorkerSet, StatefulSet};
use crate::api::tekton::{Pipeline, Task};
use crate::api::{Body, Kind, coscheduling};
use crate::cluster::Client;
use crate::cluster::watch::{Absence, Change, changes, described_changes, optional_changes};
use crate::settings::Settings;

/// A full inbox holds back the watches, which bounds memory when their reader falls behind.
pub const INBOX: usize = 1024;

/// Nothing is decided before the server has answered for these, or a restart could evict work that a policy protects,
/// or take work for deleted.
pub fn awaited(kinds: &'static Kinds) -> HashSet<&'static Kind> {
    let definitions = [Task::KIND, Pipeline::KIND].into_iter().filter(|_| reads_tekton(kinds));
    let described = kinds.described.iter().map(|described| &described.kind);
    let policies = [QueuePolicy::KIND, Budget::KIND, PodDisruptionBudget::KIND, Topology::KIND];
    REQUIRED
        .iter()
        .copied()
        .chain(definitions)
        .chain(described)
        .chain([StatefulSet::KIND, LeaderWorkerSet::KIND, DeviceClass::KIND])
        .chain(policies)
        .collect()
}

fn reads_tekton(kinds: &Kinds) -> bool {
    kinds.described.iter().any(|described| described.rules.pods_like.is_some())
}

/// Sends what its watches show to an inbox, until that is closed.
pub struct Watches<'a, T> {
    pub client: &'a Client,
    pub inbox: &'a mpsc::Sender<T>,
}

impl<M: From<Watched> + Send + 'static> Watches<'_, M> {
    /// A leader waits for the right to read QueuePolicies, since without them it would evict work that they protect.
    pub fn open_all(mut self, settings: &Settings) {
        each_required(&mut self);
        let policies = optional_changes::<QueuePolicy>(self.client, QueuePolicy::KIND).enumerate();
        let policies = policies.skip_while(|(tries, change)| {
            let is_forbidden = matches!(change, Err(Absence::Forbidden));
            if is_forbidden && *tries == 0 {
                tracing::error!("nothing is decided until Muster may list and watch queuepolicies.muster.dev");
            }
            future::ready(is_forbidden)
        });
        self.forward(policies.map(|(_, seen)| Watched::QueuePolicy(seen)).boxed());
        self.open_other_optional(settings.kinds);
        self.optional::<RunBatch>();
        if settings.coscheduling {
            self.optional::<coscheduling::PodGroup>();
        }
    }

    /// For a command that only looks, with whatever rights its user has.
    pub fn open_optional(self, kinds: &'static Kinds) {
        self.optional::<QueuePolicy>();
        self.open_other_optional(kinds);
    }

    fn open_other_optional(&self, kinds: &'static Kinds) {
        self.optional::<PodDisruptionBudget>();
        self.optional::<Budget>();
        self.optional::<Topology>();
        self.optional::<StatefulSet>();
        self.optional::<LeaderWorkerSet>();
        self.optional::<ProvisioningRequestConfig>();
        self.optional::<ProvisioningRequest>();
        self.optional::<PodTemplate>();
        self.open_devices();
        if reads_tekton(kinds) {
            self.optional::<Task>();
            self.optional::<Pipeline>();
        }
        for described in &kinds.described {
            let changes = described_changes(self.client, described);
            self.forward(changes.map(|seen| Watched::Described(&described.kind, seen)).boxed());
        }
    }

    /// Without a class no device can be allocated, so the other kinds are left alone until there is one.
    fn open_devices(&self) {
        let mut later = Some((self.client.clone(), self.inbox.clone()));
        let classes = optional_changes::<DeviceClass>(self.client, DeviceClass::KIND).inspect(move |seen| {
            let has_any = seen.as_ref().is_ok_and(|change| !matches!(change, Change::List(all) if all.is_empty()));
            if let Some((client, inbox)) = later.take_if(|_| has_any) {
                let watches = Watches { client: &client, inbox: &inbox };
                watches.optional::<ResourceSlice>();
                watches.optional::<ResourceClaimTemplate>();
                watches.optional::<ResourceClaim>();
            }
        });
        self.forward(classes.map(Watched::DeviceClass).boxed());
    }

    fn optional<T: Tracked>(&self) {
        self.forward(optional_changes(self.client, T::KIND).map(T::watched).boxed());
    }

    fn forward(&self, mut watch: BoxStream<'static, Watched>) {
        let inbox = self.inbox.clone();
        background(async move {
            while let Some(watched) = watch.next().await
                && inbox.send(watched.into()).await.is_ok()
            {}
        });
    }
}

impl<M: From<Watched> + Send + 'static> EachKind for Watches<'_, M> {
    fn visit<T: Tracked>(&mut self) {
        self.forward(changes(self.client).map(|change| T::watched(Ok(change))).boxed());
    }
}

/// A task that panicked would leave a frozen cache or a write that never ends, so the process makes way for another.
pub fn background(task: impl Future + Send + 'static) {
    tokio::spawn(async {
        if AssertUnwindSafe(task).catch_unwind().await.is_err() {
            std::process::abort();
        }
    });
}
