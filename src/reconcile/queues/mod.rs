//! The reconcilers of queues, and of what they are made of.

pub mod budget;
pub mod in_use;
pub mod shares;
pub mod status;
