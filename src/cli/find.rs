//! Finds the object that `TYPE/NAME` names, of any kind that the server has, together with its controllers.

use http::header::ACCEPT;
use kube::api::{Api, ApiResource, DynamicObject};
use kube::core::GroupVersionKind;
use serde_json::{Value, json};

use crate::api::builtin::kinds::{CRON_JOB, DEPLOYMENT};
use crate::api::manifests::{items, title};
use crate::api::meta::names::is_object_name;
use crate::api::replicated::{LeaderWorkerSet, StatefulSet};
use crate::api::{Body, Job, Key, Kind, Pod, PodGroup};
use crate::cli::kubectl::Session;
use crate::cli::process::Result;
use crate::cluster::Failure;
use crate::inspect::makers::is_queued;
use crate::inspect::subject::Subject;

/// Owner references are their writer's to choose, and may form a loop.
const MOST_OWNERS: usize = 8;
const NAMESAKES: [&Kind; 7] =
    [Job::KIND, PodGroup::KIND, Pod::KIND, DEPLOYMENT, CRON_JOB, StatefulSet::KIND, LeaderWorkerSet::KIND];
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub struct Asked {
    kind: Option<String>,
    name: String,
}

/// It becomes part of a URL.
pub fn check_name(name: &str) -> Result {
    let fault = || format!("{name:?} is not a name: expected lower-case letters, digits, dots and dashes").into();
    if is_object_name(name) { Ok(()) } else { Err(fault()) }
}

pub fn parse(words: &[String]) -> Result<Vec<Asked>> {
    let pairs: Vec<(Option<&str>, &str)> = match words {
        [name] if !name.contains('/') => vec![(None, name)],
        [kind, names @ ..] if words.iter().all(|word| !word.contains('/')) => {
            names.iter().map(|name| (Some(&**kind), &**name)).collect()
        }
        _ => {
            let pairs = words.iter().map(|word| word.split_once('/').map(|(kind, name)| (Some(kind), name)));
            pairs.collect::<Option<_>>().ok_or("write either TYPE/NAME for each, or one TYPE and then names")?
        }
    };
    pairs.iter().try_for_each(|(_, name)| check_name(name))?;
    Ok(pairs.into_iter().map(|(kind, name)| Asked { kind: kind.map(str::to_lowercase), name: name.into() }).collect())
}

struct Served {
    resource: ApiResource,
    /// In lower case, all that kubectl takes for it.
    names: Vec<String>,
    is_namespaced: bool,
}

/// The server's kinds, in its order of preference.
pub struct Catalogue<'a> {
    pub session: &'a Session,
    kinds: Vec<Served>,
}

impl<'a> Catalogue<'a> {
    pub async fn read(session: &'a Session) -> Result<Self> {
        // The client's own types refuse the nulls that the server writes for some resources of aggregated APIs.
        let list = async |path: &str| -> Result<Value> {
            let request = http::Request::get(path).header(ACCEPT, DISCOVERY).body(Vec::new())?;
            let answer = session.client.request(request).await;
            Ok(answer.map_err(|error| format!("cannot read the server's kinds: {}", Failure::from(error)))?)
        };
        let (core, named) = tokio::try_join!(list("/api"), list("/apis"))?;
        let mut kinds = Vec::new();
        for group in items(&core["items"]).chain(items(&named["items"])) {
            let name = group["metadata"]["name"].as_str().unwrap_or_default();
            for (version, found) in items(&group["versions"])
                .flat_map(|it| items(&it["resources"]).map(move |found| (&it["version"], found)))
            {
                let stated = [version, &found["responseKind"]["kind"], &found["resource"]];
                let [Some(version), Some(kind), Some(plural)] = stated.map(Value::as_str) else { continue };
                let others = items(&found["shortNames"]).chain([&found["singularResource"]]).filter_map(Value::as_str);
                kinds.push(Served {
                    resource: ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(name, version, kind), plural),
                    names: [kind, plural].into_iter().chain(others).map(str::to_lowercase).collect(),
                    is_namespaced: found["scope"] == "Namespaced",
                });
            }
        }
        Ok(Self { session, kinds })
    }

    /// That of objects with this one's `apiVersion` and `kind`, if they have a namespace.
    pub fn resource(&self, object: &Value) -> Option<&ApiResource> {
        let is_it =
            |it: &&Served| object["apiVersion"] == it.resource.api_version && object["kind"] == it.resource.kind;
        self.kinds.iter().find(is_it).filter(|served| served.is_namespaced).map(|served| &served.resource)
    }

    pub async fn find(&self, Asked { kind, name }: &Asked) -> Result<Subject> {
        let namespace = &self.session.namespace;
        let Some(kind) = kind else { return Ok(Subject::Named(Key::new(namespace, name))) };
        let (word, place) = kind.split_once('.').unwrap_or((kind, ""));
        let mut matching: Vec<&Served> = Vec::new();
        for served in self.kinds.iter().filter(|served| served.names.iter().any(|name| name == word)) {
            let ApiResource { group, version, .. } = &served.resource;
            let is_there = group.starts_with(place) || place == format!("{version}.{group}");
            if is_there && matching.iter().all(|known| known.resource.group != *group) {
                matching.push(served);
            }
        }
        let first = matching.first().ok_or_else(|| format!("the server has no resource type {kind:?}"))?;
        if !matching.iter().any(|served| served.is_namespaced) {
            return Err(format!("a {} is not work; `muster status --queue` shows a queue", first.resource.kind).into());
        }
        // Several projects have a PodGroup or a Workload, so each is tried.
        let (mut unreadable, gone) =
            (None, Subject::Gone(first.resource.kind.to_lowercase(), Key::new(namespace, name)));
        for Served { resource, .. } in matching {
            let reference = json!({"apiVersion": resource.api_version, "kind": resource.kind, "name": name});
            match self.lineage(reference, namespace).await? {
                Some(lineage) if lineage[0]["metadata"]["uid"].is_string() => return Ok(Subject::Stored(lineage)),
                other => unreadable = unreadable.or(other),
            }
        }
        Ok(unreadable.map_or(gone, Subject::Stored))
    }

    /// The lineage of what has this name and names a queue, among the kinds that a Workload may not be named after.
    pub async fn namesake(&self, name: &str) -> Result<Option<Vec<Value>>> {
        let mut all = Vec::new();
        for kind in NAMESAKES {
            let reference = json!({"apiVersion": kind.api_version(), "kind": kind.name, "name": name});
            all.extend(self.lineage(reference, &self.session.namespace).await?.filter(|it| is_queued(&it[0])));
        }
        match Vec::from_iter(all.iter().map(|lineage| title(&lineage[0]))) {
            titles if titles.len() > 1 => {
                Err(format!("{name} could be {}; name one of them", titles.join(" or ")).into())
            }
            _ => Ok(all.pop()),
        }
    }

    /// The object that a reference names and its controllers, as far as they can be read. `None` if it does not exist.
    pub async fn lineage(&self, mut reference: Value, namespace: &str) -> Result<Option<Vec<Value>>> {
        let mut lineage: Vec<Value> = Vec::new();
        while let Some(name) =
            reference["name"].as_str().filter(|name| is_object_name(name) && lineage.len() < MOST_OWNERS)
            && let Some(resource) = self.resource(&reference)
        {
            let api = Api::<DynamicObject>::namespaced_with(self.session.client.clone(), namespace, resource);
            let mut object = match api.get_opt(name).await {
                Ok(Some(found)) => serde_json::to_value(found)?,
                Ok(None) => break,
                Err(kube::Error::Api(status)) if status.code == 403 => {
                    json!({"metadata": {"namespace": namespace, "name": name, "uid": reference["uid"]}})
                }
                Err(error) => return Err(format!("cannot read {name}: {}", Failure::from(error)).into()),
            };
            if reference["uid"].is_string() && reference["uid"] != object["metadata"]["uid"] {
                break;
            }
            (object["apiVersion"], object["kind"]) = (reference["apiVersion"].take(), reference["kind"].take());
            let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            reference = owners.find(|owner| owner["controller"] == true).cloned().unwrap_or_default();
            lineage.push(object);
        }
        Ok(Some(lineage).filter(|lineage| !lineage.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<String> {
        let asked = parse(&line.split_whitespace().map(String::from).collect::<Vec<_>>())?;
        Ok(asked.iter().map(|it| format!("{}:{} ", it.kind.as_deref().unwrap_or("*"), it.name)).collect())
    }

    #[test]
    fn work_is_named_in_each_of_kubectls_ways_and_never_by_a_path() {
        let good = [
            ("", ""),
            ("a", "*:a "),
            ("Job/a pod/b", "job:a pod:b "),
            ("jobs.batch a b", "jobs.batch:a jobs.batch:b "),
        ];
        good.into_iter().for_each(|(line, asked)| assert_eq!(parsed(line).unwrap(), asked));
        for bad in ["job/", "job/a b", "job/../secrets/a", "job/a?watch=1", "job/..", "job/Train"] {
            assert!(parsed(bad).is_err(), "{bad}");
        }
    }
}
