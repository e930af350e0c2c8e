//! A sample of `make twin`. It is long and mostly waits, so it has a name that comes early in the run.

use std::process::Command;

use crate::support::*;

#[test]
fn queued_jobs_go_as_their_unqueued_twins_do() {
    let run = Command::new(env!("CARGO_BIN_EXE_muster-twin")).arg("--cases=16").output().unwrap();
    let [printed, complaint] = [&run.stdout, &run.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(run.status.success(), "{printed}{complaint}");
    assert_mentions(&printed, "\n16 twins went alike");
}
