//! Nodes that belong to one story. A taint keeps others off them, and a selector keeps it on them.

use muster_e2e::kubelet::Node;

use super::*;

pub(super) const STORY: &str = "sim.muster.dev/story";

impl Story {
    /// A node of so many CPUs, yet to be added. It is named [`Story::global`], and labelled
    /// `name` with the short name.
    pub fn node(&self, name: &str, cpus: u32) -> Node {
        Node::new(&self.global(name))
            .offering("cpu", &cpus.to_string())
            .labelled("name", name)
            .labelled(STORY, &self.namespace)
            .tainted(STORY, &self.namespace)
    }

    #[track_caller]
    pub fn add_nodes(&self, nodes: &[Node]) {
        self.world.add_nodes(nodes).unwrap();
    }

    /// Adds the nodes `n0`, `n1` and so on, with so many CPUs each.
    #[track_caller]
    pub fn add_nodes_of(&self, cpus: &[u32]) {
        let nodes: Vec<_> = cpus.iter().enumerate().map(|(n, &cpus)| self.node(&format!("n{n}"), cpus)).collect();
        self.add_nodes(&nodes);
    }

    pub fn switch_on(&self, node: &str) {
        self.world.switch_on(&self.global(node));
    }

    /// The node is no longer ready, and its pods stay.
    #[track_caller]
    pub fn switch_off(&self, node: &str) {
        self.world.switch_off(&self.global(node)).unwrap();
    }

    /// Switches nodes off, and then ends their pods as Kubernetes would after some minutes.
    #[track_caller]
    pub fn lose(&self, nodes: &[&str]) {
        nodes.iter().for_each(|node| self.switch_off(node));
        let (pods, nodes) = (self.all(POD), Vec::from_iter(nodes.iter().map(|node| json!(self.global(node)))));
        for pod in pods.list("").unwrap().iter().filter(|pod| nodes.contains(pod.at("/spec/nodeName"))) {
            // Its owner may have deleted it by now.
            _ = pods.patch_status(pod.name(), json!({"phase": "Failed"}));
            pods.delete(pod.name(), &DeleteParams::default().grace_period(0)).unwrap();
        }
    }

    #[track_caller]
    pub fn cordon(&self, node: &str) {
        self.object(NODE, &self.global(node)).edit(json!({"unschedulable": true}));
    }

    /// Runs a pod that Muster does not manage on one of the story's nodes.
    #[track_caller]
    pub fn occupy(&self, node: &str, template: Template) -> Object<'_> {
        let filler = self.create(bare(&format!("on-{node}"), template.spec(json!({"nodeName": self.global(node)}))));
        filler.reaches_phase("Running");
        // Muster reports this only once its own watch of pods has passed the filler.
        self.create(gang(&format!("after-{node}"), 1, pod(0)).unlabelled()).reaches_phase("Running");
        filler
    }
}

impl Template {
    /// It runs on the story's own nodes and on no others.
    pub fn on(self, story: &Story) -> Self {
        let toleration = json!({"key": STORY, "value": story.namespace, "effect": "NoSchedule"});
        self.spec(json!({"nodeSelector": {STORY: story.namespace}, "tolerations": [toleration]}))
    }
}

impl Work<'_> {
    /// Waits until a gang says that only so many of its pods fit, and asserts that it has made none.
    #[track_caller]
    pub fn lacks_nodes(&self, fit: u32, of: u32) {
        let (speaker, pattern) = match self.kind {
            POD_GROUP => (self.story.object(POD_GROUP, &self.name), "PodGroupScheduled=False/WaitingForNodes"),
            _ => (self.workload(), "QuotaReserved=False/WaitingForNodes"),
        };
        let count = format!("{fit} of {of} pods fit.");
        speaker.until(&format!("says {count:?}"), |object| {
            object.shows(pattern) && object.message(pattern).starts_with(&count)
        });
        assert_eq!(self.pods_made(), 0, "{}", self.describe("should have made no pod"));
    }
}
