//! Reads the manifests of `-f`, and has the server say what it would make of each without storing it.

use std::path::{Path, PathBuf};

use kube::api::{DynamicObject, PostParams};
use serde_json::{Value, json};

use super::find::{self, Catalogue};
use crate::cli::files;
use crate::cli::inspect::Failure;
use crate::controller::inspect::{Subject, queues};

const MOST_MIB: u64 = 8;
/// Each is one request to the server.
const MOST_OBJECTS: usize = 500;

#[derive(Default)]
pub struct Files {
    pub work: Vec<Value>,
    pub notes: Vec<String>,
}

fn title(object: &Value) -> String {
    let meta = &object["metadata"];
    let name = meta["name"].as_str().or(meta["generateName"].as_str()).unwrap_or_default();
    format!("{}/{name}", object["kind"].as_str().unwrap_or_default().to_lowercase())
}

pub fn read(paths: &[PathBuf]) -> Result<Vec<Value>, String> {
    let mut all = Vec::new();
    for path in paths {
        let text = files::read(if path == "-" { Path::new("/dev/stdin") } else { path }, MOST_MIB)?;
        let fault = |what: String| format!("{}: {what}", path.display());
        let documents: Vec<Value> = serde_saphyr::from_multiple(&text)
            .map_err(|error| fault(error.to_string().lines().next().unwrap_or_default().into()))?;
        let objects = documents.into_iter().filter(|it| !it.is_null()).flat_map(|document| match &document["items"] {
            Value::Array(items) => items.clone(),
            _ => vec![document],
        });
        for (at, object) in objects.enumerate() {
            let meta = &object["metadata"];
            let is_named = meta["name"].is_string() || meta["generateName"].is_string();
            if !object["apiVersion"].is_string() || !object["kind"].is_string() || !is_named {
                return Err(fault(format!("object {} needs an apiVersion, a kind and a metadata.name", at + 1)));
            }
            all.push(object);
        }
    }
    if all.is_empty() && !paths.is_empty() { Err("the manifest holds no object".into()) } else { Ok(all) }
}

/// Tells work from all else.
pub fn sort(objects: Vec<Value>) -> Result<Files, String> {
    let (work, others): (Vec<Value>, Vec<Value>) = objects.into_iter().partition(queues);
    let others = Vec::from_iter(others.iter().map(title)).join(", ");
    match work.len() {
        0 if !others.is_empty() => Err(format!(
            "the manifest holds no kind and version that Muster queues, only {others}; \
             if the operator has a description of one, pass its --kinds"
        )),
        count if count > MOST_OBJECTS => {
            Err(format!("the manifest holds {count} pieces of work, and the most is {MOST_OBJECTS}"))
        }
        _ if others.is_empty() => Ok(Files { work, notes: Vec::new() }),
        _ => Ok(Files { work, notes: vec![format!("The answer is as if these were not in the manifest: {others}")] }),
    }
}

/// Gives each its namespace and a name. `home` becomes the namespace of the first.
pub fn place(mut work: Vec<Value>, flag: Option<&str>, home: &mut String) -> Result<Vec<Value>, String> {
    let mut seen = Vec::new();
    for (at, object) in work.iter_mut().enumerate() {
        let (title, meta) = (title(object), &mut object["metadata"]);
        let namespace = meta["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(home).to_owned();
        let generated = || format!("{}{at:05}", meta["generateName"].as_str().unwrap_or_default());
        let name = meta["name"].as_str().filter(|it| !it.is_empty()).map_or_else(generated, String::from);
        if flag.is_some_and(|flag| flag != namespace) {
            return Err(format!("{title} is in the namespace {namespace}, and --namespace names another"));
        }
        if let Some(bad) = [&namespace, &name].into_iter().find(|it| !find::is_name(it)) {
            return Err(format!(
                "in {title}, {bad:?} is not a name: expected lower-case letters, digits, dots and dashes"
            ));
        }
        // What the server has added to an object that was saved from it.
        *meta =
            json!({"namespace": namespace, "name": name, "labels": meta["labels"], "annotations": meta["annotations"]});
        object.as_object_mut().and_then(|object| object.remove("status"));
        let identity = (object["kind"].clone(), namespace, name);
        if seen.contains(&identity) {
            return Err(format!("{title} is in the manifest twice"));
        }
        seen.push(identity);
    }
    *home = seen.into_iter().next().map_or(home.clone(), |(_, namespace, _)| namespace);
    Ok(work)
}

/// A dry run adds the defaults and the webhook's changes. Whoever may not create it is answered without those.
pub async fn try_out(catalogue: &Catalogue<'_>, manifest: &Value, notes: &mut Vec<String>) -> Result<Subject, Failure> {
    let (title, meta) = (title(manifest), &manifest["metadata"]);
    let namespace = meta["namespace"].as_str().unwrap_or_default();
    let api =
        catalogue.api(manifest, namespace).ok_or_else(|| format!("the server does not have the kind of {title}"))?;
    let reference = json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "name": meta["name"]});
    if let Some(lineage) =
        catalogue.lineage(reference, namespace).await?.filter(|it| it[0]["metadata"]["uid"].is_string())
    {
        notes.push(format!("{title} exists already, so the answer is about that and not about the manifest"));
        return Ok(Subject::Stored(lineage));
    }
    let object: DynamicObject =
        serde_json::from_value(manifest.clone()).map_err(|error| format!("in {title}: {error}"))?;
    let mut object = match api.create(&PostParams { dry_run: true, field_manager: None }, &object).await {
        Ok(made) => serde_json::to_value(made)?,
        Err(kube::Error::Api(status)) if status.code == 403 && status.message.contains("cannot create resource") => {
            notes.push("You may not create it, so the API server has not checked it or added its defaults".into());
            manifest.clone()
        }
        Err(error) => return Err(format!("the API server would refuse {title}: {}", find::words(&error)).into()),
    };
    object["metadata"]["uid"] = format!("new-{title}-in-{namespace}").into();
    Ok(Subject::Manifest(object))
}
