//! The Workload reconciler.
//!
//! `observed` gathers the facts about one Workload. From them, `standing` says what the engine
//! should know, and `decide` what to write, using the status edits in `transitions`.

mod adoption;
mod checks;
mod claim;
mod decide;
mod facts;
mod holding;
mod observed;
mod readiness;
mod reservation;
mod retention;
mod standing;
mod stranded;
mod terms;
mod transitions;

pub use checks::apply_to_queue as apply_checks_to_queue;
pub use claim::parse_preemptor;
pub use decide::decide;
pub use facts::{demand, facts};
pub use observed::reserved_count;
pub use standing::standing;
pub use stranded::{Stranded, standing as stranded_standing};
