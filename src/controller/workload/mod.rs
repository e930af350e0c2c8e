//! The Workload reconciler.
//!
//! `observed` gathers the facts about one Workload. From them, `standing` says what the engine
//! should know, and `decide` what to write, using the status edits in `transitions`.

mod claim;
mod decide;
mod observed;
mod standing;
mod transitions;

pub use decide::decide;
pub use observed::reserved_count;
pub use standing::standing;
