//! An export has whole seconds. Replays with other fractions show how much of a gap is chance.

use anyhow::{Context, Result};
use fastrand::Rng;

/// The trace with up to half a second more or less on each duration. No cell of this run's has a comma.
pub fn shaken(trace: &str, rng: &mut Rng) -> Result<String> {
    let (header, rows) = trace.split_once('\n').context("the trace is empty")?;
    let column = header.split(',').position(|name| name == "duration").context("the trace has no durations")?;
    let mut shaken = format!("{header}\n");
    for row in rows.lines() {
        let mut cells = Vec::from_iter(row.split(',').map(String::from));
        cells[column] = format!("{:.2}", cells[column].parse::<f64>()? + rng.f64() - 0.5);
        shaken += &(cells.join(",") + "\n");
    }
    Ok(shaken)
}

/// The 5th percentile, the median and the 95th.
pub fn spread(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    [5, 50, 95].map(|part| figures[(figures.len() * part).div_ceil(100) - 1])
}
