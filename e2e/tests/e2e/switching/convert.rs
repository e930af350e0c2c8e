//! What `muster convert` prints is taken by the API server, with strict validation.

use std::{fs, process::Command};

use muster_e2e::Operator;

use crate::support::*;

const OLD: &str = "
apiVersion: kueue.x-k8s.io/v1beta1
kind: AdmissionCheck
metadata: {name: converted}
spec:
  controllerName: example.com/test
  retryDelayMinutes: 5
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: converted}
spec:
  cohort: research # for now
  admissionChecks: [converted]
  flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: Workload
metadata: {name: converted}
spec:
  priority: 100
  priorityClassName: high
  priorityClassSource: kueue.x-k8s.io/workloadpriorityclass
  podSets:
  - {name: main, count: 1, template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}
";

#[test]
fn converted_manifests_pass_strict_validation_and_a_fault_prints_none() {
    let (story, files) = (Story::real(), tempfile::tempdir().unwrap());
    let convert = |path: &_| {
        Command::new(Operator::binary().unwrap())
            .args(["convert", "-f"])
            .arg::<&std::path::Path>(path)
            .output()
            .unwrap()
    };
    let [old, new] = ["a.yaml", "new"].map(|name| files.path().join(name));
    fs::write(&old, OLD).unwrap();
    let output = convert(&old);
    assert_mentions(
        &String::from_utf8(output.stderr).unwrap(),
        "AdmissionCheck converted: spec.retryDelayMinutes is left out",
    );
    assert_mentions(str::from_utf8(&output.stdout).unwrap(), "  cohortName: research # for now\n");
    fs::write(&new, output.stdout).unwrap();

    let flags =
        ["create", "--dry-run=server", "--validate=strict", "-o=jsonpath={.spec}", "-n", &story.namespace, "-f"];
    let stored = server().kubectl(&[&flags[..], &[new.to_str().unwrap()]].concat()).unwrap();
    let specs = Vec::from_iter(serde_json::Deserializer::from_str(&stored).into_iter::<Value>().map(Result::unwrap));
    assert_eq!(specs[1]["admissionChecksStrategy"], json!({"admissionChecks": [{"name": "converted"}]}));
    assert_eq!(
        specs[1]["flavorFungibility"],
        json!({"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "MayStopSearch"})
    );
    assert_eq!(
        specs[2]["priorityClassRef"],
        json!({"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"})
    );

    fs::write(files.path().join("b.yaml"), OLD.replace("  cohort:", "  cohortName: other\n  cohort:")).unwrap();
    let output = convert(files.path());
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    assert_mentions(
        &String::from_utf8(output.stderr).unwrap(),
        "b.yaml: document 2: ClusterQueue converted: it has both",
    );
}
