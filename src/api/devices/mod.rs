//! Slim readings of the kinds of dynamic resource allocation, and the selectors that choose among devices.

mod claim;
mod functions;
mod selector;
mod size;
mod slice;

pub use claim::{Allocated, ClaimSpec, DeviceClass, Request, ResourceClaim, ResourceClaimTemplate, Want};
pub use selector::{Judge, Selector};
pub use slice::{Counter, Device, ResourceSlice};

pub const GROUP: &str = "resource.k8s.io";
/// With the name of a DeviceClass, the resource by which a container may ask for its devices.
pub const CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
