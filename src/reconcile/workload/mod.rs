//! The Workload reconciler.
//!
//! `observed` gathers the facts about one Workload. From them, `standing` says what the engine
//! should know, and `decide` what to write, using the status edits in `transitions`.

pub mod adoption;
pub mod checks;
pub mod decide;
pub mod eviction;
pub mod facts;
pub mod holding;
pub mod memory;
pub mod observed;
pub mod readiness;
pub mod reservation;
pub mod retention;
pub mod standing;
pub mod stranded;
pub mod terms;
pub mod transitions;
