//! The commands under a Configuration.

use std::path::Path;
use std::process::Command;

use muster_e2e::{Operator, wait};

use super::{CREDITS, file, open_with_credits};
use crate::support::*;

/// All that it printed, and whether it succeeded.
pub fn muster(directory: &Path, kubeconfig: &Path, line: &str) -> (String, bool) {
    let mut command = Command::new(Operator::binary().unwrap());
    let output = command.args(line.split(' ')).current_dir(directory).env("KUBECONFIG", kubeconfig).output().unwrap();
    (String::from_utf8([output.stdout, output.stderr].concat()).unwrap(), output.status.success())
}

#[test]
fn each_command_names_all_that_it_refuses_before_it_connects() {
    let (file, desk) = (file("waitForPodsReady: {blockAdmission: true}\nresource: {}"), tempfile::tempdir().unwrap());
    for command in ["run", "status", "explain", "release", "webhooks --service=a/b", "simulate --cluster=a --trace=b"] {
        let line = format!("{command} --config={}", file.path().display());
        let (said, is_ok) = muster(desk.path(), &desk.path().join("absent"), &line);
        assert!(!is_ok, "{command}");
        assert_mentions(&said, "waitForPodsReady.blockAdmission: it must be false");
        assert_mentions(&said, "resource: Muster knows no such field");
    }
}

#[test]
fn explain_export_and_simulate_go_by_the_published_settings() {
    let (story, desk) = (Story::real_alone(), tempfile::tempdir().unwrap());
    open_with_credits(&story);
    let says = |line: &str| {
        let (said, is_ok) = muster(desk.path(), &server().kubeconfig(), line);
        assert!(is_ok, "{said}");
        said
    };
    let published = || server().kubectl(&["get", "publishedsettings", "-o", "yaml"]);
    wait::until("the settings are published", || Ok(published()?.contains(CREDITS).then_some(()))).unwrap();
    let first = story.run(job("first", 3, pod(3)), 3);
    let second = story.submit(job("second", 3, pod(3)));
    second.is_held("WaitingForQuota");
    assert_mentions(&says(&format!("explain job/second -n {}", story.namespace)), &format!("9 {CREDITS}"));

    first.finish();
    second.runs(3);
    says(&format!("export -n {}", story.namespace));
    let trace = std::fs::read_to_string(desk.path().join("jobs.csv")).unwrap();
    assert!(trace.contains("cpu") && !trace.contains(CREDITS), "{trace}");
    let rows = ["a", "b"].map(|name| format!("{name},{}/main,0,100,3,3\n", story.namespace)).concat();
    std::fs::write(desk.path().join("jobs.csv"), format!("name,queue,submit,duration,pods,cpu\n{rows}")).unwrap();
    let plain = file("");
    let [with, without] = [String::new(), format!(" --config={}", plain.path().display())].map(|flag| {
        let said = says(&format!("simulate --cluster=queues.yaml --trace=jobs.csv -o json{flag}"));
        serde_json::Deserializer::from_str(&said).into_iter::<Value>().next().unwrap().unwrap()["makespanSeconds"]
            .as_f64()
    });
    assert_eq!([with, without], [Some(200.0), Some(100.0)]);
}
