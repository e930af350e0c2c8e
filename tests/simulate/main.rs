//! `muster simulate`, from files to figures. Each expected figure is worked out by hand, or by `oracle`.

mod calendar;
mod flavors;
mod manifests;
mod oracle;
mod output;
mod placement;
mod runs;
mod slurm;
mod traces;

use std::process::{Command, Output};

use muster::simulate::trace::{Site, Trace};
use serde_json::{Value, json};

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

/// One YAML document.
fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> String {
    let (namespace, name) = name.split_once('/').map_or((None, name), |(space, name)| (Some(space), name));
    let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    json_patch::merge(&mut body, &head);
    format!("---\n{}", serde_saphyr::to_string(&body).unwrap())
}

/// A ClusterQueue of so many CPUs in a flavor that `flavor` defines, and its LocalQueue `NAME/main`.
fn queue(name: &str, cpus: u32, more: Value) -> String {
    let flavors = json!([{"name": "default", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]);
    let mut spec =
        json!({"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]});
    json_patch::merge(&mut spec, &more);
    object(KUEUE, "ClusterQueue", name, json!({"spec": spec}))
        + &object(KUEUE, "LocalQueue", &format!("{name}/main"), json!({"spec": {"clusterQueue": name}}))
}

fn flavor() -> String {
    object(KUEUE, "ResourceFlavor", "default", json!({}))
}

/// The flavor, and the queue `a`.
fn only(cpus: u32, more: Value) -> String {
    flavor() + &queue("a", cpus, more)
}

fn trace(rows: &[&str]) -> String {
    format!("name,queue,submit,duration,pods,priority,cpu,limit\n{}\n", rows.join("\n"))
}

fn read(text: &str) -> Result<Trace, String> {
    muster::simulate::trace::read(text, &Site::default())
}

/// A directory with `queues.yaml` and `jobs.csv`.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new(cluster: &str, jobs: impl AsRef<[u8]>) -> Self {
        Self(tempfile::tempdir().unwrap()).with("queues.yaml", cluster).with("jobs.csv", jobs)
    }

    fn with(self, file: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.0.path().join(file), content).unwrap();
        self
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    fn run(&self, flags: &[&str]) -> Output {
        let mut muster = Command::new(env!("CARGO_BIN_EXE_muster"));
        muster.args(["simulate", "--cluster", "queues.yaml", "--trace", "jobs.csv"]).args(flags);
        muster.current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    fn text(&self, flags: &[&str]) -> String {
        let output = self.run(flags);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn json(&self, flags: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[&["-o", "json"], flags].concat())).unwrap()
    }

    #[track_caller]
    fn refuses(&self, flags: &[&str], words: &str) {
        let output = self.run(flags);
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &b""[..]), "it should say {words:?}");
        mentions(&String::from_utf8_lossy(&output.stderr), words);
    }
}

#[track_caller]
fn mentions(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} does not mention {part:?}");
}

/// Asserts that all of `expected` is in `actual`, which may have more fields.
#[track_caller]
fn has(actual: &Value, expected: Value) {
    let mut merged = actual.clone();
    json_patch::merge(&mut merged, &expected);
    assert_eq!(*actual, merged);
}
