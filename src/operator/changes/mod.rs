//! What a change to an object of each kind means: what the engine must be told, and who must look again.

pub mod budgets;
pub mod checks;
pub mod described;
pub mod devices;
pub mod pods;
pub mod queues;
pub mod work;
