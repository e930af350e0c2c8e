//! Waiting for something to become true.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::clock;

/// Long enough for a loaded machine: running out means that something is stuck, not slow.
pub const PATIENCE: Duration = Duration::from_secs(90);

const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Polls `probe` until it yields a value or an error.
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = clock::instant() + PATIENCE;
    let mut pause = Duration::from_millis(10);
    loop {
        if let Some(value) = probe()? {
            return Ok(value);
        }
        ensure!(clock::instant() < deadline, "gave up waiting until {what}");
        clock::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
