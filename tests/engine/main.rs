//! The engine, driven as the operator drives it, in virtual time.

mod backfill;
mod borrowing;
mod considerate;
mod disruption;
mod draining;
mod evictions;
mod exhaustive;
mod fair_sharing;
mod flavors;
mod gangs;
mod growth;
mod inactive;
mod nodes;
mod ordering;
mod peak;
mod preemption;
mod promises;
mod put_off;
mod quantities;
mod recorded;
mod requests;
mod resource_quotas;
mod rings;
mod shortcuts;
mod support;
mod topology;
