//! Work as plain numbers: sets of equal pods, and where they ask to be.

use std::iter::Sum;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub gpus: usize,
    pub cpus: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Block,
    Rack,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Unconstrained,
    Preferred(Level),
    Required(Level),
    /// In one block, with each run of so many ranks in one rack.
    Slices(usize),
    /// In the one rack that has all such sets of its gang.
    Grouped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PodSet {
    pub count: usize,
    pub size: Size,
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gang(pub Vec<PodSet>);

impl Size {
    /// A share of a node of 8 GPUs and 64 CPUs that leaves some CPUs over.
    pub const fn of_gpus(gpus: usize) -> Self {
        Self { gpus, cpus: 6 * gpus }
    }

    pub fn times(self, count: usize) -> Self {
        Self { gpus: self.gpus * count, cpus: self.cpus * count }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { gpus: self.gpus + other.gpus, cpus: self.cpus + other.cpus }
    }

    pub fn minus(self, other: Self) -> Option<Self> {
        Some(Self { gpus: self.gpus.checked_sub(other.gpus)?, cpus: self.cpus.checked_sub(other.cpus)? })
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Self::plus)
    }
}

impl Gang {
    pub fn of(count: usize, gpus: usize, request: Request) -> Self {
        Self(vec![PodSet { count, size: Size::of_gpus(gpus), request }])
    }

    pub fn total(&self) -> Size {
        self.0.iter().map(|set| set.size.times(set.count)).sum()
    }
}
