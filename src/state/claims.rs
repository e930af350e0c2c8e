//! The devices that a pod claims: what they cost, what they take of a node, and why they cannot be counted.

use super::cache::Cache;
use super::devices::{Stock, prices};
use super::parked::Parked;
use super::pods::PodRef;
use crate::api::devices::{ClaimSpec, DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use crate::api::pod_template::{ClaimSource, Needs, PodClaim};
use crate::api::{Body, Key, Kind};
use crate::cluster::watch::Absence;
use crate::engine::placement::NodeSpec;
use crate::engine::units::{Amount, NodeName, Resources};

/// The kinds that are watched only in a cluster with a DeviceClass.
pub const KINDS: [&Kind; 3] = [ResourceSlice::KIND, ResourceClaimTemplate::KIND, ResourceClaim::KIND];

fn claim<'a>(cache: &'a Cache, namespace: &str, own: &PodClaim) -> Option<&'a ResourceClaim> {
    cache.resource_claims.get(&Key::new(namespace, own.claim.as_ref()?)).map(|claim| &claim.body)
}

/// That of the claim once it is made, since its template can be replaced.
fn spec<'a>(cache: &'a Cache, namespace: &str, own: &PodClaim) -> Option<&'a ClaimSpec> {
    claim(cache, namespace, own).map(|claim| &*claim.spec).or_else(|| {
        let ClaimSource::Template(name) = &own.source else { return None };
        Some(&*cache.claim_templates.get(&Key::new(namespace, name))?.body.spec.spec)
    })
}

/// What a queue is charged for these.
pub fn cost<'a>(cache: &Cache, namespace: &str, claims: impl IntoIterator<Item = &'a PodClaim>) -> Resources {
    let (inventory, mut cost) = (&cache.devices.inventory, Resources::default());
    for own in claims {
        if let Some(devices) = claim(cache, namespace, own).and_then(ResourceClaim::allocated) {
            devices.for_each(|(request, it)| cost.add(&prices::of_allocated(inventory, &request.want, it)));
        } else {
            let requests = spec(cache, namespace, own).into_iter().flat_map(|spec| &spec.requests);
            requests.for_each(|request| cost.add(&prices::of_want(inventory, &request.want).times(request.count)));
        }
    }
    cost
}

/// Those of which each pod gets its own.
pub fn own(claims: &[PodClaim]) -> impl Iterator<Item = &PodClaim> {
    claims.iter().filter(|it| matches!(it.source, ClaimSource::Template(_)))
}

/// The claims that pods share by name. Each is charged once for a piece of work, where it is first met.
#[derive(Default)]
pub struct Shared<'a>(Vec<&'a PodClaim>);

impl<'a> Shared<'a> {
    pub fn cost(
        &mut self,
        cache: &Cache,
        namespace: &str,
        claims: impl IntoIterator<Item = &'a PodClaim>,
    ) -> Resources {
        let known = self.0.len();
        for named in claims.into_iter().filter(|it| it.source == ClaimSource::Named) {
            if self.0.iter().all(|other| other.claim != named.claim) {
                self.0.push(named);
            }
        }
        cost(cache, namespace, self.0[known..].iter().copied())
    }
}

/// What the claims of a pod that has no devices yet ask of a node, and all that they are sure to take of it.
pub fn room<'a>(cache: &Cache, namespace: &str, claims: impl IntoIterator<Item = &'a PodClaim>) -> [Resources; 2] {
    let [mut asked, mut taken] = [Resources::default(), Resources::default()];
    for request in claims.into_iter().filter_map(|own| spec(cache, namespace, own)).flat_map(|spec| &spec.requests) {
        if let Some(selection) = cache.devices.inventory.selection(&request.want).filter(|it| !it.summary.is_shared) {
            asked.add_to(&selection.resource, Amount::units(request.count.into()));
            taken.add(&selection.summary.takes.times(request.count));
        }
    }
    [asked, taken]
}

/// Whether they limit where a pod can run in a way that `room` leaves out.
pub fn are_unmodelled(cache: &Cache, namespace: &str, claims: &[PodClaim]) -> bool {
    let is_shared = |want| cache.devices.inventory.selection(want).is_some_and(|it| it.summary.is_shared);
    claims.iter().any(|own| {
        own.source == ClaimSource::Named
            || spec(cache, namespace, own)
                .is_some_and(|spec| spec.has_constraints || spec.requests.iter().any(|it| is_shared(&it.want)))
    })
}

/// A node with the devices that its slices list.
pub fn node_with_devices(cache: &Cache, name: &NodeName) -> Option<NodeSpec> {
    let own = &cache.nodes.named(name.as_str())?.body.0;
    let mut spec = own.clone();
    Stock::of(&cache.devices.inventory, name, &own.allocatable).inspect(|stock| spec.allocatable.add(&stock.left()));
    Some(spec)
}

/// What each pod with claims takes of a node: that by which it lessens what the older ones have left. So a device
/// that pods share counts once, and a partition takes the larger ones that it rules out.
pub fn taken_on(cache: &Cache, node: &NodeName) -> Vec<(PodRef, Resources)> {
    let mut pods = Vec::from_iter(cache.devices.holders.on(node).filter_map(|key| cache.pods.get(key)));
    pods.sort_by_key(|pod| pod.meta.creation_timestamp);
    let known = cache.nodes.named(node.as_str());
    let mut stock = known.and_then(|it| Stock::of(&cache.devices.inventory, node, &it.body.0.allocatable));
    let mut left = stock.as_ref().map(Stock::left).unwrap_or_default();
    let each = pods.into_iter().map(|pod| {
        let namespace = &*pod.meta.namespace;
        let allocated = |own| claim(cache, namespace, own)?.allocated();
        // The watch of claims can lag that of pods.
        let [_, mut taken] = room(cache, namespace, own(&pod.body.claims).filter(|own| allocated(*own).is_none()));
        if let Some(stock) = &mut stock {
            pod.body.claims.iter().filter_map(allocated).flatten().for_each(|(_, device)| stock.take(device));
            let before = std::mem::replace(&mut left, stock.left());
            taken.add(&before.map(|name, amount| (amount + -left.get(name)).or_zero()));
        }
        (pod.clone(), taken.filter(|name| taken.get(name) > Amount::ZERO))
    });
    each.collect()
}

/// Keeps work from starting whose devices cannot be counted. Without a queue, they need no price.
pub fn check(cache: &Cache, namespace: &str, claims: &[PodClaim], is_queued: bool) -> Result<(), Parked> {
    let inventory = &cache.devices.inventory;
    for own in claims.iter().filter(|own| own.source != ClaimSource::Extended) {
        let what = match &own.source {
            ClaimSource::Template(name) => format!("ResourceClaimTemplate {name}"),
            _ => format!("ResourceClaim {}", own.claim.as_deref().unwrap_or_default()),
        };
        let refuse = |why: String| Parked::Invalid(format!("The devices of {what} cannot be counted: {why}"));
        for kind in [DeviceClass::KIND].iter().chain(&KINDS).take(if inventory.has_classes() { 4 } else { 1 }) {
            match cache.served.get(kind).ok_or(Parked::Syncing)? {
                Err(Absence::NotInstalled) => Err(refuse(format!("the cluster does not serve {}", kind.api_version()))),
                Err(Absence::Forbidden) => Err(refuse(format!("Muster may not watch {}.{}", kind.plural, kind.group))),
                Ok(()) if !inventory.has_classes() => Err(refuse("the cluster has no DeviceClass".into())),
                Ok(()) => Ok(()),
            }?;
        }
        let spec = spec(cache, namespace, own).ok_or_else(|| refuse("it does not exist".into()))?;
        let open_ended =
            spec.open_ended.map(|field| format!("it has {field}, so only the scheduler knows what it gets"));
        let mut faults = spec.requests.iter().filter_map(|request| {
            prices::unknown(inventory, &request.want, request.count)
                .or_else(|| is_queued.then(|| prices::unpriced(inventory, &request.want))?)
        });
        open_ended.or_else(|| faults.next()).map(refuse).map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// The same for a template in a queue, whose containers can ask for devices too.
pub fn check_queued(cache: &Cache, namespace: &str, needs: &Needs) -> Result<(), Parked> {
    let containers = needs.resources.containers.iter().filter(|_| !cache.charges.devices.sources.is_empty());
    for (name, amount) in containers.flat_map(|it| it.resources.requests.iter().chain(it.resources.limits.iter())) {
        let class = cache.devices.inventory.class_behind(name).filter(|_| amount > Amount::ZERO);
        if let Some(class) = class.filter(|class| cache.charges.devices.sources_of(class).next().is_some()) {
            return Err(Parked::Invalid(format!(
                "{name} stands for DeviceClass {class}, which is charged by counters; ask by a ResourceClaimTemplate"
            )));
        }
    }
    check(cache, namespace, &needs.claims, true)
}
