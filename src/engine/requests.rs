//! What a pod costs: the API server's defaulting, then the kubelet's arithmetic.

use super::units::{Amount, ResourceName, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    App,
    Init,
    /// An init container that keeps running.
    Sidecar,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: String,
    pub role: Role,
    pub resources: Requirements,
}

/// The parts of a pod spec that decide its cost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodResources {
    /// Init containers and sidecars stand in the order in which they start.
    pub containers: Vec<Container>,
    pub pod_level: Requirements,
    pub overhead: Resources,
}

/// One LimitRange.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LimitRange {
    pub name: String,
    pub defaults: Requirements,
    pub container: Bounds,
    pub pod: Bounds,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bounds {
    pub min: Resources,
    pub max: Resources,
}

impl PodResources {
    /// Fills in what the API server would when it creates a pod from this template.
    ///
    /// The order matters: a limit becomes the request before any LimitRange is consulted.
    pub fn apply_defaults(&mut self, ranges: &[LimitRange]) {
        for container in &mut self.containers {
            container.resources.requests.fill_from(&container.resources.limits);
        }
        if !self.pod_level.limits.is_empty() {
            let stated = self.peak(|resources| &resources.requests);
            self.pod_level.requests.fill_from(&stated.filter(ResourceName::is_cpu_or_memory));
            self.pod_level.requests.fill_from(&self.pod_level.limits);
        }
        for range in ranges {
            for container in &mut self.containers {
                container.resources.limits.fill_from(&range.defaults.limits);
                container.resources.requests.fill_from(&range.defaults.requests);
            }
        }
    }

    /// What the pod takes from its node. Only CPU comes in fractions.
    pub fn requests(&self) -> Resources {
        let mut total = self.total(|resources| &resources.requests);
        total.add(&self.overhead);
        total.map(|name, amount| if name.as_str() == "cpu" { amount } else { amount.ceil_to_unit() })
    }

    /// Overhead raises a limit, but does not make one where there is none.
    pub fn limits(&self) -> Resources {
        let total = self.total(|resources| &resources.limits);
        total.map(|name, limit| if limit == Amount::ZERO { limit } else { limit + self.overhead.get(name) })
    }

    pub fn is_best_effort(&self) -> bool {
        let all = self.containers.iter().map(|container| &container.resources).chain([&self.pod_level]);
        all.flat_map(|resources| resources.requests.iter().chain(resources.limits.iter()))
            .all(|(name, amount)| !name.is_cpu_or_memory() || amount == Amount::ZERO)
    }

    /// Why the API server would refuse the pod, once defaults are applied.
    pub fn check(&self, ranges: &[LimitRange]) -> Result<(), String> {
        for Container { name, resources, .. } in &self.containers {
            for (resource, limit) in resources.limits.iter() {
                let request = resources.requests.get(resource);
                if request > limit {
                    let (request, limit) = (request.spell(resource), limit.spell(resource));
                    return Err(format!("container {name} requests {request} {resource}, above its limit of {limit}"));
                }
            }
            for range in ranges {
                let blame = |fault| format!("container {name} {fault} in LimitRange {}", range.name);
                range.container.check(resources).map_err(blame)?;
            }
        }
        let whole = Requirements { requests: self.total(|it| &it.requests), limits: self.total(|it| &it.limits) };
        ranges.iter().try_for_each(|range| {
            range.pod.check(&whole).map_err(|fault| format!("the pod {fault} in LimitRange {}", range.name))
        })
    }

    fn total(&self, side: fn(&Requirements) -> &Resources) -> Resources {
        let mut total = side(&self.pod_level).filter(|name| name.is_cpu_or_memory() || name.is_huge_pages());
        total.fill_from(&self.peak(side));
        total
    }

    /// The most that the containers need at one time. An init container runs beside the sidecars before it.
    fn peak(&self, side: fn(&Requirements) -> &Resources) -> Resources {
        let [mut sidecars, mut apps, mut peak]: [Resources; 3] = Default::default();
        for container in &self.containers {
            let own = side(&container.resources);
            match container.role {
                Role::App => apps.add(own),
                Role::Sidecar => sidecars.add(own),
                Role::Init => {
                    let mut together = sidecars.clone();
                    together.add(own);
                    peak.raise_to(&together);
                }
            }
        }
        apps.add(&sidecars);
        peak.raise_to(&apps);
        peak
    }
}

impl Bounds {
    fn check(&self, resources: &Requirements) -> Result<(), String> {
        for (name, min) in self.min.iter() {
            let request = resources.requests.get(name);
            if request < min {
                let (request, min) = (request.spell(name), min.spell(name));
                return Err(format!("requests {request} {name}, below the minimum of {min}"));
            }
        }
        for (name, max) in self.max.iter() {
            let most = resources.limits.get(name).max(resources.requests.get(name));
            if most > max {
                return Err(format!("asks for {} {name}, above the maximum of {}", most.spell(name), max.spell(name)));
            }
        }
        Ok(())
    }
}
