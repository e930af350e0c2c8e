//! Reads the manifests of `-f`, and has the server say what it would make of each without storing it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use http::header::CONTENT_TYPE;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::Resource;
use kube::api::{Api, ApiResource, DynamicObject, PostParams};
use serde_json::{Value, json};

use crate::api::Body;
use crate::api::described::Kinds;
use crate::api::keys::KUEUE_GROUP;
use crate::api::kueue::LocalQueue;
use crate::api::manifests::{self, title};
use crate::cli::find::{self, Catalogue};
use crate::cli::{files, process};
use crate::cluster::Failure;
use crate::inspect::makers;
use crate::inspect::subject::Subject;
use crate::inspect::submit::{is_claim, setting_of, show_for};

const MOST_MIB: u64 = 8;
/// Each is one request to the server.
const MOST_OBJECTS: usize = 500;
/// The fields of `metadata` that a file has if it was saved from a server, and which count for nothing here.
const ADDED: [&str; 11] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub struct Files {
    pub work: Vec<Value>,
    /// The ResourceClaims and their templates, which that work may name.
    pub claims: Vec<Value>,
    /// Queues, flavors, policies and Budgets.
    pub edits: Vec<Value>,
    pub notes: Vec<String>,
}

fn stated(field: &Value) -> Option<&str> {
    field.as_str().filter(|text| !text.is_empty())
}

pub fn read(paths: &[PathBuf]) -> Result<Vec<Value>, String> {
    let mut all = Vec::new();
    for path in &files::manifests_at(paths)? {
        let text = files::read(path, MOST_MIB)?;
        let fault = |what: String| format!("{}: {what}", path.display());
        for (at, (_, object)) in manifests::read(&text).map_err(fault)?.into_iter().enumerate() {
            let meta = &object["metadata"];
            let needed = [
                ("apiVersion", stated(&object["apiVersion"])),
                ("kind", stated(&object["kind"])),
                ("metadata.name", stated(&meta["name"]).or(stated(&meta["generateName"]))),
            ];
            if let Some((field, _)) = needed.iter().find(|(_, text)| text.is_none()) {
                return Err(fault(format!("object {} has no {field}, or one that is not text", at + 1)));
            }
            all.push(object);
        }
    }
    if all.is_empty() && !paths.is_empty() { Err("the manifest holds no object".into()) } else { Ok(all) }
}

/// Tells work from all else.
pub fn sort(objects: Vec<Value>, kinds: &Kinds) -> Result<Files, String> {
    let (work, others): (Vec<Value>, Vec<Value>) = objects.into_iter().partition(|it| show_for(kinds, it).is_some());
    let (claims, others): (Vec<Value>, Vec<Value>) =
        others.into_iter().partition(|it| !work.is_empty() && is_claim(it));
    let (edits, others): (Vec<Value>, Vec<Value>) = others.into_iter().partition(|it| setting_of(it).is_some());
    let kinds = BTreeSet::from_iter(others.iter().map(|it| format!("{} of {}", it["kind"], it["apiVersion"])));
    let is_kueues = |it: &Value| it["apiVersion"] == format!("{KUEUE_GROUP}/v1beta1");
    let advice = match () {
        () if others.iter().any(is_kueues) => "muster convert -f rewrites it",
        () if others.iter().any(|it| makers::kind_of(it).is_some()) => "pass a pod or Job such as it would make",
        () => "if the operator has a description of one, pass its --kinds",
    };
    let (kinds, others) = (Vec::from_iter(kinds).join(", "), Vec::from_iter(others.iter().map(title)).join(", "));
    match work.len() + edits.len() {
        0 if !others.is_empty() => {
            Err(format!("the manifest holds no kind and version that Muster queues or reads, only {kinds}; {advice}"))
        }
        count if count > MOST_OBJECTS => {
            Err(format!("the manifest holds {count} pieces of work and queues, and the most is {MOST_OBJECTS}"))
        }
        _ if others.is_empty() => Ok(Files { work, claims, edits, notes: Vec::new() }),
        _ => Ok(Files {
            work,
            claims,
            edits,
            notes: vec![format!("The answer is as if these were not in the manifest: {others}")],
        }),
    }
}

/// Gives each its namespace and a name. `home` becomes the namespace of the first.
pub fn place(mut work: Vec<Value>, flag: Option<&str>, home: &mut String) -> Result<Vec<Value>, String> {
    let mut seen = Vec::new();
    for (at, object) in work.iter_mut().enumerate() {
        let is_global = setting_of(object).is_some_and(|(kind, _)| *kind != LocalQueue::KIND);
        let (title, meta) = (title(object), &mut object["metadata"]);
        let namespace = stated(&meta["namespace"]).unwrap_or(home).to_owned();
        let generated = || format!("{}{at:05}", meta["generateName"].as_str().unwrap_or_default());
        let name = stated(&meta["name"]).map_or_else(generated, String::from);
        if !is_global && flag.is_some_and(|flag| flag != namespace) {
            return Err(format!("{title} is in the namespace {namespace}, and --namespace names another"));
        }
        find::check_name(&namespace).and(find::check_name(&name)).map_err(|fault| format!("in {title}, {fault}"))?;
        let fields = meta.as_object_mut().ok_or_else(|| format!("{title} has no metadata"))?;
        fields.retain(|field, value| !ADDED.contains(&&**field) && field != "namespace" && !value.is_null());
        if let Some(field) = fields.keys().find(|field| !["name", "labels", "annotations"].contains(&field.as_str())) {
            return Err(format!("{title} has the unknown field \"metadata.{field}\""));
        }
        fields.insert("name".into(), name.clone().into());
        fields.extend((!is_global).then(|| ("namespace".into(), namespace.clone().into())));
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
pub async fn try_out(catalogue: &Catalogue<'_>, manifest: &Value, notes: &mut Vec<String>) -> process::Result<Subject> {
    let (title, meta) = (title(manifest), &manifest["metadata"]);
    let namespace = meta["namespace"].as_str().unwrap_or_default();
    let resource =
        catalogue.resource(manifest).ok_or_else(|| format!("the server does not have the kind of {title}"))?;
    let reference = json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "name": meta["name"]});
    if let Some(lineage) =
        catalogue.lineage(reference, namespace).await?.filter(|it| it[0]["metadata"]["uid"].is_string())
    {
        notes.push(format!("{title} exists already, so the answer is about that and not about the manifest"));
        return Ok(Subject::Stored(lineage));
    }
    // Strict, like kubectl: a misspelt field would otherwise be dropped, and the answer be about other work.
    let path = DynamicObject::url_path(resource, Some(namespace));
    let request = http::Request::post(format!("{path}?dryRun=All&fieldValidation=Strict"));
    let request = request.header(CONTENT_TYPE, "application/json").body(serde_json::to_vec(manifest)?)?;
    let client = catalogue.session.client.clone();
    let mut object = match client.request::<Value>(request).await {
        Ok(made) => made,
        Err(kube::Error::Api(status))
            if status.code == 403 && lacks_right(&client, "create", resource, namespace).await =>
        {
            notes.push("You may not create it, so the API server has not checked it or added its defaults".into());
            manifest.clone()
        }
        Err(error) => return Err(format!("the API server would refuse {title}: {}", Failure::from(error)).into()),
    };
    object["metadata"]["uid"] = format!("new-{title}-in-{namespace}").into();
    Ok(Subject::Manifest(object))
}

/// Whether the caller may do that to no such object at all. A webhook or a quota refuses with the same code and reason.
pub async fn lacks_right(client: &kube::Client, verb: &str, resource: &ApiResource, namespace: &str) -> bool {
    let asked = json!({"verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace});
    let Ok(review) = serde_json::from_value(json!({"spec": {"resourceAttributes": asked}})) else { return false };
    let answer = Api::<SelfSubjectAccessReview>::all(client.clone()).create(&PostParams::default(), &review).await;
    answer.is_ok_and(|answer| answer.status.is_some_and(|status| !status.allowed))
}
