//! Names and identifiers, as types that cannot be mistaken for each other.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(Arc<str>);

        /// Every sum looks names up, and their first bytes mostly settle it without a call.
        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> Ordering {
                let [own, theirs] = [self, other].map(|name| name.0.as_bytes());
                own.first().cmp(&theirs.first()).then_with(|| own.cmp(theirs))
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

names! {
    /// The name of a ClusterQueue.
    QueueName;
    /// A LocalQueue, as `namespace/name`.
    LocalQueueName;
    /// The name of a cohort, which need not have a Cohort object.
    CohortName;
    /// The name of a ResourceFlavor.
    FlavorName;
    /// A resource such as `cpu` or `example.com/gpu`.
    ResourceName;
    /// The name of a namespace.
    Namespace;
    /// The name of a Node.
    NodeName;
    /// The name of a Budget.
    BudgetName;
}

impl ResourceName {
    pub fn is_cpu_or_memory(&self) -> bool {
        matches!(self.as_str(), "cpu" | "memory")
    }

    pub fn is_huge_pages(&self) -> bool {
        self.as_str().starts_with("hugepages-")
    }

    pub fn counts_bytes(&self) -> bool {
        matches!(self.as_str(), "memory" | "ephemeral-storage") || self.is_huge_pages()
    }
}

/// The caller's handle for a workload. Of two that are otherwise equal, the lower goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId(pub u64);

/// Higher goes first, and may preempt lower.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(pub i32);
