//! Traces: tables with a row for each job, read as spreadsheets save them and as Slurm prints them.
//!
//! `sheet` finds the rows. Muster's own form has its columns in `header` and is read by `rows`, and `write` is the way
//! back. `slurm` reads the output of `sacct`. Both give `jobs`. `numbers`, `times` and `topology` read single cells.

mod header;
mod jobs;
mod numbers;
mod rows;
mod sheet;
mod slurm;
mod times;
mod topology;
mod write;

pub use jobs::{Demand, Pods, Row, Trace};
use sheet::Sheet;
pub use slurm::{Mapping, Site};
pub use write::{ExportedJob, inert, write};

/// Only Slurm's output needs the `site`. An error names the line, and the column if one is at fault.
pub fn read(text: &str, site: &Site) -> Result<Trace, String> {
    let text = sheet::tidy(text);
    match Sheet::find(&text, |titles| slurm::is_header(titles) || header::is_header(titles)) {
        Some(sheet) if slurm::is_header(&sheet.titles) => slurm::read(sheet, site),
        Some(_) if !site.mappings.is_empty() => Err("--map is for the output of sacct, and this is not that".into()),
        Some(sheet) => rows::read(&sheet),
        None => Err(slurm::lacking_header(&text).unwrap_or_else(|| {
            "it has no header; a trace is CSV that begins with a line such as name,queue,submit,duration,cpu".into()
        })),
    }
}
