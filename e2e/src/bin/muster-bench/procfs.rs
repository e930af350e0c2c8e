//! What Linux knows about a process.

use std::fs;

use anyhow::{Context, Result};

/// `USER_HZ`, which is part of the kernel's interface.
const TICKS_PER_SECOND: f64 = 100.0;

fn read(process: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{process}/{file}");
    fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
}

/// User and system time, of all threads.
pub fn cpu_seconds(process: u32) -> Result<f64> {
    let stat = read(process, "stat")?;
    // The program's name comes in brackets, and may hold spaces.
    let fields = stat.rsplit_once(')').context("a process has no name")?.1.split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

pub fn peak_mebibytes(process: u32) -> Result<f64> {
    let status = read(process, "status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("a process has no VmHWM")?.trim().parse::<f64>()? / 1024.0)
}

/// The value of `--name=value` on its command line.
pub fn flag(process: u32, name: &str) -> Result<String> {
    let line = read(process, "cmdline")?;
    let value = line.split('\0').find_map(|argument| argument.strip_prefix(name)?.strip_prefix('='));
    Ok(value.with_context(|| format!("process {process} was not given {name}"))?.into())
}
