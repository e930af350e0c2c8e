//! The room that a namespace's ResourceQuotas leave for pods that do not exist yet.

use crate::engine::reason::Reason;
use crate::engine::resource_quota::{Footprint, Meter, PodUsage, ResourceQuota};
use crate::engine::units::Book;

/// The ResourceQuotas of one namespace, and what counts against them.
#[derive(Clone, Debug, Default)]
pub struct NamespaceQuota {
    pub quotas: Vec<ResourceQuota>,
    /// Every pod that exists, whoever made it.
    pub pods: Footprint,
    /// By book, what is promised beyond those pods. The settled book subtracts the pods that are leaving.
    pub promised: [Footprint; 2],
}

impl NamespaceQuota {
    /// Why not even one such pod could ever be created.
    pub fn refuses(&self, pod: &PodUsage) -> Option<Reason> {
        self.quotas.iter().filter(|quota| quota.covers(&pod.class)).find_map(|quota| {
            let unstated = pod.unstated.iter().find(|(meter, _)| quota.hard.stated(meter).is_some());
            unstated
                .map(|(meter, container)| Reason::Unstated {
                    quota: quota.name.clone(),
                    meter: meter.clone(),
                    container: container.clone(),
                })
                .or_else(|| could_never_fit(quota, &pod.footprint))
        })
    }

    pub fn could_never_fit(&self, pods: &Footprint) -> Option<Reason> {
        self.quotas.iter().find_map(|quota| could_never_fit(quota, pods))
    }

    /// What keeps these pods out. Of a quota that could never take it whole, work that can run in waves needs room for one pod.
    pub fn shortage(&self, book: Book, pods: &Footprint, in_waves: bool) -> Option<Reason> {
        self.quotas.iter().find_map(|quota| {
            let count = u32::try_from(quota.read(&Meter::Pods, pods).millis() / 1000).unwrap_or(u32::MAX);
            let waves = if in_waves && could_never_fit(quota, pods).is_some() { count } else { 1 };
            quota.hard.iter().find_map(|(meter, hard)| {
                let need = quota.read(meter, pods).share(1, waves);
                let counted = quota.read(meter, &self.pods);
                // The server's figure lags pods that end. It may delay a start, but must not cause an eviction.
                let existing = match book {
                    Book::Now => counted.max(quota.used.get(meter)),
                    // Only the server counts claims, and no eviction frees one.
                    Book::Settled if matches!(meter, Meter::VolumeClaims(_)) => quota.used.get(meter),
                    Book::Settled => counted,
                };
                let free = (hard - existing - quota.read(meter, &self.promised[book as usize])).or_zero();
                let (name, meter) = (need > free).then(|| (quota.name.clone(), meter.clone()))?;
                Some(Reason::ResourceQuota { quota: name, meter, need, free, hard })
            })
        })
    }
}

/// Why these pods would be refused even in an empty namespace.
fn could_never_fit(quota: &ResourceQuota, pods: &Footprint) -> Option<Reason> {
    let (meter, hard) = quota.hard.iter().find(|(meter, hard)| quota.read(meter, pods) > *hard)?;
    let need = quota.read(meter, pods);
    Some(Reason::ExceedsResourceQuota { quota: quota.name.clone(), meter: meter.clone(), need, hard })
}
