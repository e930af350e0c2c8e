//! What people expect of a kubectl plugin.

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
    process::Stdio,
};

use super::*;

#[test]
fn it_runs_and_completes_under_kubectl() {
    let story = Story::real();
    story.open(queue("main", 1));
    story.submit(job("train", 1, pod(2))).workload().waits_for("ExceedsMaxQuota");
    let desk = Desk::of_admin(&story);
    for name in ["kubectl-muster", "kubectl_complete-muster"] {
        symlink(Operator::binary().unwrap(), desk.file(name)).unwrap();
    }
    let kubectl = |line: &str| outcome(desk.command(server().kubectl_path().unwrap(), line).env("PATH", desk.0.path()));

    let yaml = kubectl(&format!("muster -n {} explain job train --context local -o yaml", story.namespace)).unwrap();
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), desk.data("explain job/train --context local"));
    assert!(!kubectl("muster explain").unwrap().contains('\x1b'), "a pipe is sent no colours");
    assert_mentions(&kubectl("muster explain job/train -n default").unwrap_err(), "not found in the namespace default");
    assert_mentions(&kubectl("muster status --context absent").unwrap_err(), "absent");

    assert_eq!(kubectl("__complete muster explain job/").unwrap(), "job/train\n:4\n");
    assert_eq!(kubectl("__complete muster status -n kube-sy").unwrap(), "kube-system\n:4\n");
    assert_eq!(kubectl("__complete muster status -o y").unwrap(), "yaml\n:4\n");
}

#[test]
fn a_watch_prints_each_change_and_ends_cleanly_when_its_reader_does() {
    let story = Story::real();
    story.open(queue("main", 1));
    let first = story.run(job("first", 1, pod(1)), 1);
    let train = story.submit(job("train", 1, pod(1)));
    train.workload().waits_for("WaitingForQuota");
    let desk = Desk::of_admin(&story);
    let mut watch = desk.muster("explain job/train --watch").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_mentions(&lines.next().unwrap(), "has been waiting");
    first.finish();
    assert!(lines.any(|line| line.contains("was admitted")));

    train.runs(1);
    drop(lines);
    train.finish();
    assert!(muster_e2e::wait::until("the watch has ended", || Ok(watch.try_wait()?)).unwrap().success());
}

#[test]
fn a_manifest_reads_the_same_from_windows_and_a_faulty_one_is_refused_with_its_cause() {
    let story = Story::real();
    story.open(queue("main", 4));
    let desk = Desk::of_admin(&story);
    let file = desk.file(&desk.save(&job("train", 3, pod(1))));
    let clean = fs::read_to_string(&file).unwrap();
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    fs::write(&file, Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    assert_says(&desk.says("explain -f ."), &["job/train in", "would be admitted now", "3 cpu for 3 pods"]);

    for (right, wrong, cause) in [
        ("parallelism", "paralelism", r#"unknown field "spec.paralelism""#),
        ("name: train", "name: ''", "train.yaml: object 1 has no metadata.name"),
        ("name: train", "name: train\n  namepsace: team", r#"unknown field "metadata.namepsace""#),
        ("kind: Job", "kind: job", r#"only "job" of "batch/v1""#),
        ("  parallelism", "\tparallelism", " at line "),
    ] {
        fs::write(&file, clean.replace(right, wrong)).unwrap();
        assert_mentions(&desk.refuses("explain -f train.yaml"), cause);
    }
}
