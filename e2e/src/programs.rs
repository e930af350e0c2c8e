//! Where the control plane's programs are. `scripts/programs.sh` finds or installs them.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// The script that prints `NAME=PATH` for each program.
pub fn script() -> PathBuf {
    crate::checkout().join("e2e/scripts/programs.sh")
}

/// What the script printed.
pub(crate) struct Programs(String);

impl Programs {
    pub fn find() -> Result<Self> {
        let output = Command::new(script())
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot run {}", script().display()))?;
        ensure!(output.status.success(), "cannot find or install the control plane's programs");
        Ok(Self(String::from_utf8(output.stdout)?))
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
            .map(PathBuf::from)
            .with_context(|| format!("{name} is not a program of the control plane"))
    }
}
