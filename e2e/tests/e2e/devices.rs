//! Devices that pods claim. Only the real scheduler allocates them, so these stories run on the real control plane.

mod nodes;
mod partitions;
mod quota;

use crate::configuration::configure;
use crate::support::*;

/// The resource that has their quota.
const GPUS: &str = "gpus";

/// A driver of a story's own, and its class of the same name.
struct Driver<'s> {
    story: &'s Story,
    name: String,
}

impl<'s> Driver<'s> {
    /// Starts Muster anew with a mapping of the class, which has these fields too.
    #[track_caller]
    fn mapped(story: &'s Story, mapping: impl FnOnce(&str) -> Value) -> Self {
        let driver = Self { story, name: story.global("gpu.example.com") };
        let mut item = json!({"name": GPUS, "deviceClassNames": [driver.name, story.global("other")]});
        json_patch::merge(&mut item, &mapping(&driver.name));
        configure(story, &format!("resources: {}", json!({"deviceClassMappings": [item]})));
        story.create(driver.class(&driver.name));
        driver
    }

    #[track_caller]
    fn new(story: &'s Story) -> Self {
        Self::mapped(story, |_| json!({}))
    }

    fn class(&self, name: &str) -> Manifest {
        manifest(DEVICE_CLASS, name).spec(json!({"selectors": [cel(&format!("device.driver == '{}'", self.name))]}))
    }

    fn slice(&self, node: &str, devices: Value) -> Manifest {
        let node = self.story.global(node);
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        manifest(RESOURCE_SLICE, &node)
            .spec(json!({"driver": self.name, "nodeName": node, "pool": pool, "devices": devices}))
    }

    /// Gives a node a device of each of these models, such as `"old new"`.
    #[track_caller]
    fn offer(&self, node: &str, models: &str) -> Object<'s> {
        self.story.create(self.slice(node, gpus(models)))
    }

    /// Adds a node in the rack of its first letter, with these devices.
    #[track_caller]
    fn add_node(&self, node: &str, models: &str) {
        self.story.add_nodes(&[self.story.racked(node, 64)]);
        self.offer(node, models);
    }

    fn is_model(&self, model: &str) -> Value {
        json!({"selectors": [cel(&format!("device.attributes['{}'].model == '{model}'", self.name))]})
    }

    /// The spec of a claim for so many devices, with further fields of its request.
    fn asking(&self, count: u32, more: Value) -> Value {
        let mut exactly = json!({"deviceClassName": self.name, "count": count});
        json_patch::merge(&mut exactly, &more);
        json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}})
    }

    /// Creates a template, and returns a pod that names it.
    #[track_caller]
    fn template(&self, name: &str, count: u32, more: Value) -> Template {
        self.story.create(manifest(RESOURCE_CLAIM_TEMPLATE, name).spec(json!({"spec": self.asking(count, more)})));
        claiming(self.story, name)
    }

    #[track_caller]
    fn open(&self, quota: &str) -> Object<'s> {
        self.story.open(queue("main", 0).quotas(&[(GPUS, quota), ("cpu", "100")]).preempting())
    }
}

fn cel(expression: &str) -> Value {
    json!({"cel": {"expression": expression}})
}

fn gpus(models: &str) -> Value {
    let device = |(at, model)| json!({"name": format!("gpu-{at}"), "attributes": {"model": {"string": model}}});
    models.split(' ').enumerate().map(device).collect()
}

fn claiming(story: &Story, template: &str) -> Template {
    pod(1).on(story).spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}))
}

#[test]
fn where_there_are_no_devices_work_that_claims_some_says_so_and_holds_up_nothing() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let why = story.submit(job("claims", 1, claiming(&story, "gpu"))).is_held("Misconfigured");
    assert_mentions(&why, "The devices of ResourceClaimTemplate gpu cannot be counted");
    story.run(job("plain", 1, pod(1)), 1);
}
