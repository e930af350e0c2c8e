//! A small cluster and a gang as plain numbers, and the rules of who may share a node.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub hosts: Vec<Host>,
    /// Largest pods first.
    pub subsets: Vec<Subset>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    pub cpus: u32,
    pub gibibytes: u32,
    pub slots: usize,
    pub zone: u8,
    pub tainted: bool,
    pub cordoned: bool,
    /// Pods that are there already, and that Muster does not manage.
    pub fillers: Vec<Shape>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subset {
    pub replicas: usize,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shape {
    pub cpus: u32,
    pub gibibytes: u32,
    pub tolerant: bool,
    pub zones: Zones,
    pub host_port: Option<u16>,
    /// Its `app` label.
    pub app: u8,
    /// It shares no node with a pod of this app.
    pub avoids: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Zones {
    #[default]
    Any,
    /// By node selector.
    Only(u8),
    /// By required node affinity, in two terms.
    Either(u8, u8),
    /// By required node affinity.
    Not(u8),
}

impl Host {
    /// Whether the scheduler would put such a pod here if there were room.
    pub fn welcomes(&self, pod: &Shape) -> bool {
        let in_zone = match pod.zones {
            Zones::Any => true,
            Zones::Only(zone) => self.zone == zone,
            Zones::Either(one, other) => self.zone == one || self.zone == other,
            Zones::Not(zone) => self.zone != zone,
        };
        in_zone && !self.cordoned && (pod.tolerant || !self.tainted)
    }

    /// Whether these pods have room beside the fillers, and get along with them and each other.
    pub fn holds(&self, newcomers: &[Shape]) -> bool {
        let pods = [&self.fillers, newcomers].concat();
        pods.len() <= self.slots
            && pods.iter().map(|pod| pod.cpus).sum::<u32>() <= self.cpus
            && pods.iter().map(|pod| pod.gibibytes).sum::<u32>() <= self.gibibytes
            && pods.iter().enumerate().all(|(n, pod)| pods[..n].iter().all(|other| !pod.clashes_with(other)))
    }
}

impl Shape {
    fn clashes_with(&self, other: &Self) -> bool {
        (self.host_port.is_some() && self.host_port == other.host_port)
            || self.avoids == Some(other.app)
            || other.avoids == Some(self.app)
    }
}

impl Scenario {
    /// The gang's pods, largest first.
    pub fn pods(&self) -> impl Iterator<Item = &Shape> {
        self.subsets.iter().flat_map(|subset| std::iter::repeat_n(&subset.shape, subset.replicas))
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.hosts.iter().try_for_each(|host| writeln!(f, "  {host:?}"))?;
        self.subsets.iter().try_for_each(|subset| writeln!(f, "  {subset:?}"))
    }
}
