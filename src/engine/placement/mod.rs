//! Where pods go.
//!
//! `constraints`, `occupant`, `topology` and `windows` say where they may. `nodes` keeps the room on each `node`, and their `layout`
//! in domains. `search` finds room for a gang, `packing` asks it, and `clearing` finds who would have to make way.

mod clearing;
mod constraints;
mod effort;
mod freed;
mod layout;
mod node;
mod node_labels;
mod nodes;
mod occupant;
mod packing;
mod rooms;
mod search;
mod topology;
mod unplaced;
mod windows;

pub(super) use clearing::{Clearing, Obstruction};
pub use constraints::{Flavor, Labels, Placement, Requirement, Selector, Taint, Test, Toleration};
pub(super) use layout::Layout;
pub(super) use node::PodsOnNode;
pub use node::{Bound, NAME_LABEL, NodeSpec};
pub use node_labels::NodeLabels;
pub(super) use nodes::Nodes;
pub use occupant::{AntiAffinity, HostPort, Namespaces, Occupant};
pub(super) use packing::{pack, pack_some, still_fits};
pub(super) use search::{FEW_STEPS, STEPS};
pub(super) use topology::ends_in_hosts;
pub use topology::{Assigned, Domains, HOSTNAME, Misfit, Mismatch, Placeable, Request, Shortage, Slice};
pub(super) use unplaced::{Site, Unplaced};
pub use windows::Window;
pub(super) use windows::Windows;
