//! How the members of a PodGroup find each other: their Service, their hostnames and their ranks.

use serde_json::{Value, json};

use super::meta::names::is_dns_label;
use super::{Key, keys};

const LONGEST_LABEL: usize = 63;
/// This leaves room for `-9999`, the highest index.
const LONGEST_HOST_STEM: usize = LONGEST_LABEL - 5;

/// One start of one group.
#[derive(Debug)]
pub struct Roster {
    pub group: Key,
    pub uid: String,
    /// The name of each subset and how many pods it was granted, in the order of the spec.
    pub subsets: Vec<(String, u32)>,
}

/// The group's own name where a Service can have it. That has no dots, and begins with a letter.
pub fn service_name(group: &str) -> String {
    if is_dns_label(group) && group.starts_with(|first: char| first.is_ascii_lowercase()) {
        return group.into();
    }
    with_digest(&format!("group-{}", group.replace('.', "-")), group, LONGEST_LABEL)
}

/// Addresses are published before pods are ready, since a member may become so only by reaching the others.
pub fn service(group: &Key, uid: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": service_name(&group.name), "labels": {keys::POD_GROUP: group.name}},
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": true, "selector": {keys::RENDEZVOUS: uid}},
    })
}

fn hostname(subset: &str, index: u32) -> String {
    let stem = if subset.len() > LONGEST_HOST_STEM { &with_digest(subset, subset, LONGEST_HOST_STEM) } else { subset };
    format!("{stem}-{index}")
}

/// As much of `stem` as fits, made unique by the name that it stands for.
fn with_digest(stem: &str, name: &str, longest: usize) -> String {
    format!("{stem:.0$}-{1:.8}", longest - 9, sha1_smol::Sha1::from(name).digest().to_string())
}

impl Roster {
    /// Gives a pod the name of its place, and tells its containers where they stand.
    pub fn enrol(&self, pod: &mut Value, subset: usize, index: u32) {
        let (name, service) = (&self.subsets[subset].0, service_name(&self.group.name));
        let pods_of = |subsets: &[(String, u32)]| subsets.iter().map(|(_, size)| size).sum::<u32>();
        let (first, _) = self.subsets.iter().find(|(_, size)| *size > 0).unwrap_or(&self.subsets[subset]);
        let variables = [
            ("MUSTER_RANK", (pods_of(&self.subsets[..subset]) + index).to_string()),
            ("MUSTER_WORLD_SIZE", pods_of(&self.subsets).to_string()),
            // A shorter name could be a public one while the cluster has no record of it yet.
            ("MUSTER_LEADER", format!("{}.{service}.{}.svc", hostname(first, 0), self.group.namespace)),
            ("MUSTER_SUBSET", name.clone()),
            ("MUSTER_INDEX", index.to_string()),
        ];
        let variables = variables.map(|(name, value)| json!({"name": name, "value": value}));
        pod["metadata"]["labels"][keys::RENDEZVOUS] = self.uid.as_str().into();
        let Some(spec) = pod["spec"].as_object_mut() else { return };
        spec.insert("hostname".into(), hostname(name, index).into());
        spec.insert("subdomain".into(), service.into());
        // By default such a pod asks its node's resolver, which knows no Service.
        if spec.get("hostNetwork") == Some(&json!(true)) && spec.get("dnsPolicy").is_none_or(Value::is_null) {
            spec.insert("dnsPolicy".into(), "ClusterFirstWithHostNet".into());
        }
        let lists = spec.iter_mut().filter(|(field, _)| matches!(field.as_str(), "initContainers" | "containers"));
        for container in lists.filter_map(|(_, list)| list.as_array_mut()).flatten().filter_map(Value::as_object_mut) {
            // What is no list is left for the API server to refuse.
            match container.entry("env").or_insert(Value::Null) {
                Value::Array(own) => drop(own.splice(..0, variables.clone())),
                none @ Value::Null => *none = variables.to_vec().into(),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_group_and_place_has_a_valid_name_of_its_own() {
        let long = |end: &str| format!("{}{end}", "a".repeat(62));
        let groups = ["train", "a-b", "a.b", "1st", "group-1st", &long("a"), &format!("1.{}", &long("b")[2..])];
        let services = BTreeSet::from(groups.map(service_name));
        assert_eq!((services.len(), &*service_name("train")), (groups.len(), "train"));
        assert!(services.iter().all(|name| is_dns_label(name) && name.as_bytes()[0].is_ascii_lowercase()));

        let places = [("a", 10), ("a-1", 0), (&long("a")[..58], 9999), (&long("a"), 9999), (&long("b"), 9999)];
        let hosts = BTreeSet::from(places.map(|(subset, index)| hostname(subset, index)));
        assert!(hosts.len() == places.len() && hosts.iter().all(|name| is_dns_label(name)), "{hosts:?}");
    }

    #[test]
    fn a_subset_without_pods_has_no_rank_and_the_hosts_network_gets_the_clusters_names() {
        let subsets = [("spare", 0), ("chief", 1), ("worker", 3)].map(|(name, size)| (name.into(), size)).into();
        let roster = Roster { group: Key::new("team", "train"), uid: "uid".into(), subsets };
        let mut pod = json!({"spec": {"hostNetwork": true, "containers": [{"env": null}, {"env": "bad"}, 7]}});
        roster.enrol(&mut pod, 2, 1);
        let values = pod["spec"]["containers"][0]["env"].as_array().unwrap().iter().map(|it| &it["value"]);
        assert_eq!(Vec::from_iter(values), ["2", "4", "chief-0.train.team.svc", "worker", "1"]);
        assert_eq!(pod["spec"]["dnsPolicy"], "ClusterFirstWithHostNet");
    }
}
