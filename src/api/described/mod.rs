//! Kinds that Muster queues from a description alone: how they are held, what pods they make, and how they end.
//!
//! `description` is what an administrator writes, and `shipped.yaml` has Muster's own. `kinds` chooses among them,
//! and `kind` and `object` read an object by its description. `spark`, `app_wrapper` and `train_job` are for the kinds
//! whose pods no pointer can describe.

pub mod app_wrapper;
mod description;
pub mod flat;
mod kind;
mod kinds;
mod object;
mod path;
mod sets;
pub mod spark;
#[cfg(test)]
mod tests;
pub mod train_job;

pub use description::{Description, PodMarks, PodsFrom};
pub use kind::{DescribedKind, HoldState};
pub use kinds::{Kinds, UnsupportedKind};
pub use object::{Blueprint, Described};
pub use path::nest;
pub use sets::Set;

/// A field of a description, and what is wrong with it.
type Fault = (String, &'static str);

fn require(holds: bool, field: &str, fault: &'static str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err((field.into(), fault)) }
}
