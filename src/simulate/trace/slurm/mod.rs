//! Reads what Slurm's `sacct -P` prints. A row there is a step, one run of a job, or one part of a heterogeneous job.

mod columns;
mod jobs;
mod runs;
mod site;
mod tres;

pub use columns::{is_header, lacking_header};
pub use site::{Mapping, Site};

use super::jobs::Trace;
use super::sheet::Sheet;

pub fn read(sheet: Sheet, site: &Site) -> Result<Trace, String> {
    runs::read(sheet, site).map(jobs::gather)
}
