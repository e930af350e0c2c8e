//! What the kinds of owners have in common.
//!
//! `owner` is the one view of them that Workloads get, and `sync` keeps a Workload in step with it. `cycle` starts and
//! stops those that are held by a field of their own. `gates`, `domains`, `pins` and `stop` do that pod by pod.
//! `prebuilt` is for those whose Workload someone else makes. `growth` adds pods to those that run, and `slices`
//! takes them over from Kueue.

pub mod adoption;
pub mod cycle;
pub mod demand;
pub mod domains;
pub mod gates;
pub mod growth;
pub mod owner;
pub mod pins;
pub mod prebuilt;
pub mod resource_taints;
pub mod slices;
pub mod stop;
pub mod sync;
pub mod terminate;
pub mod vacancies;

pub use owner::{OwnedSet, Owner, Pods, Progress};
pub use pins::Pins;
pub use vacancies::Vacancies;
