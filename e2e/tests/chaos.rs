//! A short seeded run through every kind of fault and edit.
//!
//! It is a program of its own, so that Cargo runs no other test beside it: its leases and deadlines are a few seconds long.

use std::process::Command;

#[test]
fn a_short_chaos_run_breaks_no_promise() {
    let size = ["--workloads=200", "--plain-percent=75", "--faults=16", "--edits=27"];
    let mut chaos = Command::new(env!("CARGO_BIN_EXE_muster-chaos"));
    let run = chaos.args(size).args(["--seed=1", "--lease-seconds=6", "--hours-percent=20"]).output().unwrap();
    let [printed, complaint] = [&run.stdout, &run.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(run.status.success(), "{printed}{complaint}");
    for line in ["\n200 workloads ended", "\n16 faults struck", "\n27 edits were made"] {
        assert!(printed.contains(line), "{line} is not in:\n{printed}");
    }
}
