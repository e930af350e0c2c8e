//! The reconcilers of queues, and of what they are made of.

pub mod budget;
pub mod idle;
pub mod in_use;
pub mod policy;
pub mod shares;
pub mod status;
mod usage;
