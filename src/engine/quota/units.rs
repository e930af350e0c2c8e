//! What the tree is indexed by, and what its members are compared by.

/// A queue or a cohort. It stays valid for good, since work can outlive its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId(pub(super) usize);

impl PoolId {
    pub fn index(self) -> usize {
        self.0
    }
}

/// One resource in one flavor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub(super) usize);

/// A float that can be sorted by.
pub type Score = ordered_float::OrderedFloat<f64>;

/// In thousandths. The lowest is served first, and the highest is evicted from first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Share {
    Weighted(Score),
    /// It borrows with a weight of zero, which is more than any weighted share.
    Weightless(Score),
}

impl Share {
    /// That of one that borrows nothing.
    pub const IDLE: Self = Self::Weighted(ordered_float::OrderedFloat(0.0));

    pub fn value(self) -> f64 {
        match self {
            Self::Weighted(share) => share.0,
            Self::Weightless(_) => f64::INFINITY,
        }
    }
}
