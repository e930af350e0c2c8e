//! The engine, driven as the operator drives it, in virtual time.

mod borrowing;
mod draining;
mod flavors;
mod gangs;
mod inactive;
mod nodes;
mod ordering;
mod preemption;
mod promises;
mod quantities;
mod recorded;
mod requests;
mod resource_quotas;
mod support;
