//! A story's nodes in a topology, what work asks of that, and where it ends up.

use muster_e2e::{Change, kubelet::Node};

use super::{nodes::STORY, queue::Queue, *};

pub const BLOCK: &str = "example.com/block";
pub const RACK: &str = "example.com/rack";
pub const HOST: &str = "kubernetes.io/hostname";
pub const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";

/// The labels that order the pods of a set, the most telling first.
const RANKS: [&str; 5] = [
    "jobset.sigs.k8s.io/job-index",
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "kueue.x-k8s.io/pod-group-pod-index",
    "muster.dev/index",
];

pub fn topology(name: &str, levels: &[&str]) -> Manifest {
    manifest(TOPOLOGY, name).spec(json!({"levels": Value::from_iter(levels.iter().map(|it| json!({"nodeLabel": it})))}))
}

impl Story {
    /// The letter of its name is its rack. The racks `a` and `b` are the block `east`, and all others `west`.
    pub fn racked(&self, name: &str, cpus: u32) -> Node {
        self.node(name, cpus).labelled(RACK, &name[..1]).labelled(BLOCK, if name < "c" { "east" } else { "west" })
    }

    /// Adds nodes of four CPUs, such as `"a1 a2 b1"`.
    #[track_caller]
    pub fn add_racked(&self, names: &str) {
        self.add_nodes(&Vec::from_iter(names.split_whitespace().map(|name| self.racked(name, 4))));
    }

    /// A flavor for the story's nodes, with the Topology of the same name.
    pub fn placing_flavor(&self, name: &str) -> Manifest {
        let (name, own) = (self.global(name), pod(0).on(self).0["spec"].take());
        let spec =
            json!({"topologyName": name, "nodeLabels": {STORY: self.namespace}, "tolerations": own["tolerations"]});
        manifest(RESOURCE_FLAVOR, &name).spec(spec)
    }

    /// Creates that flavor and its Topology, and returns their name.
    #[track_caller]
    pub fn arrange(&self, name: &str, levels: &[&str]) -> String {
        self.create(topology(&self.global(name), levels));
        self.create(self.placing_flavor(name)).name
    }

    /// Adds these nodes in blocks, racks and hosts, and returns a queue `main` with more quota than they have room.
    #[track_caller]
    pub fn racks(&self, nodes: &str) -> Queue {
        self.add_racked(nodes);
        queue("main", 0).flavors(&[&self.arrange("racks", &[BLOCK, RACK, HOST])], &[("cpu", "100"), ("memory", "1Ti")])
    }

    fn short<'a>(&self, node: &'a str) -> &'a str {
        node.strip_prefix(&self.global("")).unwrap_or(node)
    }
}

impl Template {
    /// Sets an annotation under `kueue.x-k8s.io/podset-`.
    pub fn asking(self, key: &str, value: &str) -> Self {
        self.annotated(&format!("kueue.x-k8s.io/podset-{key}"), value)
    }

    pub fn within(self, level: &str) -> Self {
        self.asking("required-topology", level)
    }

    pub fn sliced(self, size: u32, level: &str) -> Self {
        self.asking("slice-required-topology", level).asking("slice-size", &size.to_string())
    }

    /// It selects one of the story's nodes.
    pub fn at(self, node: &str) -> Self {
        self.spec(json!({"nodeSelector": {"name": node}}))
    }
}

impl Manifest {
    pub fn indexed(self) -> Self {
        self.spec(json!({"completionMode": "Indexed"}))
    }
}

impl Work<'_> {
    /// Waits until it runs so many pods, and returns them by pod set and rank.
    #[track_caller]
    pub fn ranks(&self, count: usize) -> Vec<Change> {
        let mut pods = self.runs(count);
        let rank = |pod: &Change| RANKS.map(|key| pod.label(key).parse::<u32>().ok());
        pods.sort_by_cached_key(|it| {
            (it.label("kueue.x-k8s.io/podset").to_owned(), rank(it), it.text("/spec/nodeName").to_owned())
        });
        pods
    }

    /// The nodes of those, such as `"a1 a1 b2"`.
    #[track_caller]
    pub fn hosts(&self, count: usize) -> String {
        Vec::from_iter(self.ranks(count).iter().map(|pod| self.story.short(pod.text("/spec/nodeName")))).join(" ")
    }

    /// Waits until its pods run on these nodes, by pod set and rank.
    #[track_caller]
    pub fn runs_on(&self, hosts: &str) {
        let mut last = String::new();
        let found = muster_e2e::wait::until(&self.describe(&format!("runs on {hosts}")), || {
            last = self.hosts(hosts.split(' ').count());
            Ok((last == hosts).then_some(()))
        });
        assert!(found.is_ok(), "{} runs on {last}, and not on {hosts}", self.name);
    }

    /// Waits until so many of its pods are held by the topology gate.
    #[track_caller]
    pub fn has_gated(&self, count: usize) -> Vec<Change> {
        let is_gated = |pod: &Change| pod.items("/spec/schedulingGates").contains(&json!({"name": TOPOLOGY_GATE}));
        let found = self.story.journal.until(&self.describe(&format!("has {count} gated pods")), |history| {
            Some(Vec::from_iter(history.live_pods(&self.name).into_iter().filter(is_gated)))
                .filter(|all| all.len() == count)
        });
        found.unwrap()
    }
}

impl Object<'_> {
    /// The last level's value for each pod of a Workload's assignments, in their order.
    #[track_caller]
    pub fn domains(&self) -> String {
        let (workload, mut all) = (self.now(), Vec::new());
        for run in workload
            .items("/status/admission/podSetAssignments")
            .iter()
            .flat_map(|it| it.items("/topologyAssignment/slices"))
        {
            let (values, counts) = (run.items("/valuesPerLevel").last().unwrap(), &run["podCounts"]);
            for at in 0..run.number("/domainCount") {
                let parts =
                    ["/universal", "/individual/prefix", &format!("/individual/roots/{at}"), "/individual/suffix"];
                let value = parts.map(|part| values.text(part)).concat();
                let count = counts.number("/universal") + counts.number(&format!("/individual/{at}"));
                all.extend((0..count).map(|_| self.story.short(&value).to_owned()));
            }
        }
        all.join(" ")
    }

    /// Waits until a Workload lists these nodes as unhealthy.
    #[track_caller]
    pub fn lists_unhealthy(&self, nodes: &[&str]) {
        let names = Vec::from_iter(nodes.iter().map(|node| json!({"name": self.story.global(node)})));
        self.until(&format!("lists {nodes:?} as unhealthy"), |it| it.items("/status/unhealthyNodes") == names);
    }
}
