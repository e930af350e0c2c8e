//! Where pods go: `constraints` and `occupant` say where they may, `nodes` keeps the room on each node, and `packing`
//! finds nodes for a gang in it.

mod constraints;
mod nodes;
mod occupant;
mod packing;

pub use constraints::{Flavor, Labels, Placement, Requirement, Selector, Taint, Test, Toleration};
pub use nodes::{Bound, NAME_LABEL, NodeSpec};
pub(super) use nodes::{Nodes, PodsOnNode};
pub use occupant::{AntiAffinity, HostPort, Namespaces, Occupant};
pub(super) use packing::{Unplaced, pack, pack_some, still_fits};
