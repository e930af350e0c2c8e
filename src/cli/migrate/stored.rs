//! What only the stored form of Kueue's objects shows: their version, who writes them, and whether Muster can read them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::api::kueue::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ProvisioningRequestConfig, ResourceFlavor, Topology,
    WorkloadPriorityClass,
};
use crate::api::manifests::items;
use crate::api::{Body, Key, Kind, Workload};
use crate::cli::pages::list;
use crate::cli::process::Result;
use crate::cluster::decoded::Decoded;
use crate::cluster::{Client, Failure};
use crate::inspect::takeover::finding::{Finding, Outcome};

const CRD: &Kind = &Kind::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions");

type Check = fn(&Value) -> Option<String>;

const KINDS: [(&Kind, Check); 9] = [
    entry::<AdmissionCheck>(),
    entry::<ClusterQueue>(),
    entry::<Cohort>(),
    entry::<LocalQueue>(),
    entry::<ProvisioningRequestConfig>(),
    entry::<ResourceFlavor>(),
    entry::<Topology>(),
    entry::<Workload>(),
    entry::<WorkloadPriorityClass>(),
];

const fn entry<T: Body>() -> (&'static Kind, Check) {
    (T::KIND, |object| {
        let decoded = serde_json::from_str::<Decoded<T>>(&object.to_string()).map_err(|error| error.to_string());
        decoded.and_then(Decoded::into_object).err()
    })
}

/// Fails unless the cluster serves the version that Muster reads.
pub async fn versions(client: &Client) -> Result<Vec<Finding>> {
    let mut old = Vec::new();
    for (kind, _) in KINDS {
        let name = format!("{}.{}", kind.plural, kind.group);
        let crd = match client.get::<Value>(CRD, &Key::cluster(&name)).await {
            Ok(Some(crd)) => crd,
            Ok(None) if kind == Topology::KIND => continue,
            Ok(None) => return Err(format!("the cluster has no CRD {name}; is Kueue installed there?").into()),
            Err(Failure::Refused(..)) => {
                let why = "you may not get them, so it is unknown whether objects are still stored as v1beta1";
                return Ok(vec![Outcome::Note.about("", CRD.plural, why)]);
            }
            Err(failure) => return Err(format!("cannot read the CRD {name}: {failure}").into()),
        };
        let mut versions = items(&crd["spec"]["versions"]);
        if !versions.any(|version| version["name"] == kind.version && version["served"] == true) {
            return Err(format!("the CRD {name} does not serve {}; upgrade Kueue first", kind.version).into());
        }
        if items(&crd["status"]["storedVersions"]).any(|version| version != kind.version) {
            let why =
                "Some may be stored in an older version, which nobody would convert. Store them anew while Kueue runs";
            old.push(Outcome::Refused.about("", name, why));
        }
    }
    Ok(old)
}

pub async fn objects(client: &kube::Client) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    for (kind, fault) in KINDS {
        list(client, kind, "", |object: Value| {
            let meta = &object["metadata"];
            let key =
                Key::new(meta["namespace"].as_str().unwrap_or_default(), meta["name"].as_str().unwrap_or_default());
            found.extend(fault(&object).map(|why| Outcome::Refused.of(kind, &key, format!("Muster {why}"))));
            let old = items(&meta["managedFields"])
                .filter(|entry| entry["subresource"].is_null() && entry["apiVersion"] != kind.api_version());
            let writers =
                BTreeSet::from_iter(old.filter_map(|entry| entry["manager"].as_str()).filter(|it| *it != "kueue"));
            if !writers.is_empty() {
                let writers = Vec::from_iter(writers).join(" and ");
                let why = format!(
                    "{writers} wrote it in a version that would not be served; `muster convert` rewrites manifests"
                );
                found.push(Outcome::Differs.of(kind, &key, why));
            }
        })
        .await?;
    }
    Ok(found)
}
