//! The kinds of work that own a Workload, each in a file or folder of its own.
//!
//! Each has an `owner`, which presents an object in the one way that Workloads see it, and a `decide`.

pub mod coscheduling;
pub mod described;
pub mod job;
pub mod plain_group;
pub mod pod;
pub mod pod_group;
pub mod replacements;
pub mod replicated;
pub mod shared;
