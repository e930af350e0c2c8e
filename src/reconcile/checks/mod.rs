//! The built-in admission check that asks a cluster autoscaler for the nodes of a whole Workload.
//!
//! `activity` says whether an AdmissionCheck can work. For a Workload that holds quota, `plan` works
//! out the one request that each check needs, `answer` turns the request's conditions into the
//! check's state, and `requests` picks the next write. Evicting, requeueing and admitting are left to
//! the Workload's own reconciler, which treats this check like anyone else's.

pub mod activity;
pub mod answer;
pub mod boot;
pub mod plan;
pub mod requests;
