//! Finds the Configuration that Kueue runs with, and says what Muster makes of it.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::api::builtin::kinds::DEPLOYMENT;
use crate::api::manifests::{self, items};
use crate::api::{Key, Kind};
use crate::cli::files;
use crate::cli::process::Result;
use crate::cluster::Client;
use crate::cluster::rivals::{Product, registrations};
use crate::inspect::takeover::finding::{Finding, Outcome};
use crate::settings::configuration::{self, Reading};

const CONFIG_MAP: &Kind = &Kind::new("", "v1", "ConfigMap", "configmaps");
/// A ConfigMap holds no more.
const MOST_MIB: u64 = 1;

/// What a Deployment's arguments and volumes say.
#[derive(Debug, PartialEq)]
struct Mounted {
    config_map: String,
    key: String,
    /// As in `A=true,B=false`.
    gates: String,
}

/// With the words for where it is from.
pub fn from_file(path: &Path) -> Result<(String, Reading)> {
    whole(path.display().to_string(), configuration::read(&files::read(path, MOST_MIB)?))
}

/// Any tenant can make a Deployment of any name, so only the namespace that serves Kueue's webhook is searched.
pub async fn from_cluster(client: &Client) -> Result<(String, Reading)> {
    let lacking = |why: String| format!("cannot find Kueue's Configuration: {why}; pass its file with --config");
    let registered = registrations(client).await.map_err(|failure| lacking(failure.to_string()))?;
    let namespace =
        registered.into_iter().filter(|it| it.product == Product::Kueue).find_map(|mut it| it.namespaces.pop());
    let namespace = namespace.ok_or_else(|| lacking("no Service is registered as its webhook".into()))?;
    let deployments =
        client.list_whole(DEPLOYMENT, &namespace, None).await.map_err(|failure| lacking(failure.to_string()))?;
    let mut found = Vec::new();
    for Mounted { config_map, key, gates } in deployments.iter().filter_map(mounted) {
        let place = Key::new(&namespace, &config_map);
        let stored = client.get::<Value>(CONFIG_MAP, &place).await.map_err(|failure| lacking(failure.to_string()))?;
        let documents = stored.and_then(|stored| manifests::read(stored["data"][&key].as_str()?).ok());
        let is_kueues =
            |it: &Value| it["apiVersion"].as_str().is_some_and(|it| it.starts_with("config.kueue.x-k8s.io/"));
        if let Some((_, mut document)) = documents.into_iter().flatten().find(|(_, document)| is_kueues(document)) {
            let gates = gates.split(',').filter_map(|gate| gate.split_once('='));
            let gates = Map::from_iter(gates.map(|(name, value)| (name.trim().into(), is_true(value.trim()).into())));
            if !gates.is_empty() {
                json_patch::merge(&mut document, &json!({"featureGates": gates}));
            }
            found.push((format!("the ConfigMap {place}"), configuration::interpret(&document)));
        }
    }
    let [(source, reading)] = found
        .try_into()
        .map_err(|all: Vec<_>| lacking(format!("{} Deployments in {namespace} mount one", all.len())))?;
    whole(source, reading)
}

/// As Go reads a flag.
fn is_true(value: &str) -> bool {
    ["1", "t", "true"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
}

/// With a file that is no Configuration at all, every other finding would rest on a guess.
fn whole(source: String, reading: Reading) -> Result<(String, Reading)> {
    match reading.findings.iter().find(|finding| finding.is_refusal && finding.field.is_empty()) {
        Some(fault) => Err(format!("cannot read {source}: {fault}").into()),
        None => Ok((source, reading)),
    }
}

fn mounted(deployment: &Value) -> Option<Mounted> {
    let pod = &deployment["spec"]["template"]["spec"];
    items(&pod["containers"]).find_map(|container| {
        let words = items(&container["command"]).chain(items(&container["args"])).filter_map(Value::as_str);
        let words = Vec::from_iter(words.flat_map(|word| word.splitn(1 + usize::from(word.starts_with('-')), '=')));
        let flag =
            |name: &str| words.windows(2).rfind(|pair| pair[0].trim_start_matches('-') == name).map(|pair| pair[1]);
        let file = Path::new("/").join(flag("config")?);
        items(&container["volumeMounts"]).find_map(|mount| {
            let below = file.strip_prefix(mount["mountPath"].as_str()?).ok()?;
            let within = Path::new(mount["subPath"].as_str().unwrap_or_default()).join(below);
            let source = &items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"])?["configMap"];
            let renamed = items(&source["items"]).find(|item| item["path"].as_str().map(Path::new) == Some(&within));
            Some(Mounted {
                config_map: source["name"].as_str()?.into(),
                key: renamed.and_then(|item| item["key"].as_str()).or(within.file_name()?.to_str())?.into(),
                gates: flag("feature-gates").unwrap_or_default().into(),
            })
        })
    })
}

/// The kinds whose Workloads other controllers make and run.
pub fn external_kinds(reading: &Reading) -> Vec<String> {
    let listed = items(&reading.document["integrations"]["externalFrameworks"]);
    listed.filter_map(|name| name.as_str()?.split('.').next()).map(String::from).collect()
}

pub fn findings(reading: &Reading) -> Vec<Finding> {
    let stated = reading.findings.iter().map(|finding| {
        let outcome = if finding.is_refusal { Outcome::Refused } else { Outcome::Note };
        outcome.about("", &finding.field, &finding.why)
    });
    let why = "it is off or not stated, so Muster would evict work after 30 minutes only if a pod cannot start at all";
    let timeout = reading.settings.readiness.is_none().then(|| Outcome::Note.about("", "waitForPodsReady", why));
    stated.chain(timeout).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_traced_through_its_mount() {
        let trace = |args: &[&str], mount: Value, source: Value| {
            let containers = json!([{"args": ["--other"]}, {"args": args, "volumeMounts": [{"name": "x", "mountPath": "/x"}, mount]}]);
            let pod = json!({"containers": containers, "volumes": [{"name": "file", "configMap": source}]});
            mounted(&json!({"spec": {"template": {"spec": pod}}})).map(|it| [it.config_map, it.key, it.gates].join(" "))
        };
        let single = json!({"name": "file", "mountPath": "/a.yaml", "subPath": "b.yaml"});
        let args = ["--config=/a.yaml", "--feature-gates=A=true"];
        assert_eq!(trace(&args, single.clone(), json!({"name": "map"})).unwrap(), "map b.yaml A=true");
        let (directory, renaming) =
            (json!({"name": "file", "mountPath": "/etc/k"}), json!([{"key": "b", "path": "a"}]));
        let args = ["-config", "/etc/k/a", "--feature-gates", "A=true"];
        assert_eq!(trace(&args, directory, json!({"name": "map", "items": renaming})).unwrap(), "map b A=true");
        assert_eq!(trace(&["--config=/elsewhere"], single, json!({"name": "map"})), None);
    }
}
