//! `crds/` is generated, and must not drift from the types.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

fn files(directory: &Path) -> BTreeMap<String, String> {
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.file_name().unwrap().display().to_string(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

fn muster_crds(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_muster")).arg("crds").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn committed() -> BTreeMap<String, String> {
    files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("crds"))
}

#[test]
fn the_committed_files_are_what_the_types_generate() {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("crds-{}", std::process::id()));
    muster_crds(&["--output-dir", directory.to_str().unwrap()]);
    let generated = files(&directory);
    std::fs::remove_dir_all(directory).unwrap();
    assert!(generated == committed(), "crds/ is out of date: run `make crds`");
}

#[test]
fn the_printed_stream_is_those_files_and_nothing_else() {
    let (printed, committed) = (muster_crds(&[]), committed());
    assert!(committed.values().all(|file| printed.contains(file)));
    assert_eq!(printed.len(), committed.values().map(String::len).sum::<usize>());
}
