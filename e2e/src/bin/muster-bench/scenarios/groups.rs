//! What one group of pods costs from its creation to its end, at two sizes, under the stock scheduler.

use anyhow::Result;
use muster_e2e::{
    Cluster,
    kubelet::{Node, RUN_SECONDS},
};
use serde_json::{Value, json};

use super::Bout;
use crate::{
    api::Call,
    figures::{Figures, Unit},
    neighbour,
    plan::Plan,
    run::Run,
};

/// CPU time comes in hundredths of a second, so so many of the small size are run.
const SMALL_GROUPS: usize = 3;

#[derive(Clone, Copy)]
enum Form {
    Templated,
    Gathered,
    /// Pods that name their group in Kueue's way.
    Plain,
}

/// The group has the name of a plan's Workload.
fn create(form: Form, index: usize, size: usize) -> impl Iterator<Item = Call> {
    let (name, mut pod) = (format!("w{index}"), neighbour::pod(json!({"cpu": "10m"})));
    pod["metadata"]["annotations"][RUN_SECONDS] = "1".into();
    let spec = match form {
        Form::Templated => {
            let template = json!({"metadata": pod["metadata"], "spec": pod["spec"]});
            Some(json!({"subsets": [{"name": "main", "replicas": size, "template": template}]}))
        }
        Form::Gathered => {
            pod["metadata"]["labels"]["muster.dev/pod-group"] = json!(name);
            Some(json!({"minMember": size}))
        }
        Form::Plain => {
            pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"] = json!(name);
            pod["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"] = size.to_string().into();
            None
        }
    };
    let group = spec.map(|spec: Value| {
        let metadata = json!({"name": name, "labels": {"kueue.x-k8s.io/queue-name": "q0"}});
        let group =
            json!({"apiVersion": "muster.dev/v1alpha1", "kind": "PodGroup", "metadata": metadata, "spec": spec});
        Call::post("/apis/muster.dev/v1alpha1/namespaces/default/podgroups", group.to_string())
    });
    let mut pod = neighbour::gated(pod);
    let pods = (0..if matches!(form, Form::Templated) { 0 } else { size }).map(move |member| {
        pod["metadata"]["name"] = format!("{name}-{member}").into();
        Call::post("/api/v1/namespaces/default/pods", pod.to_string())
    });
    group.into_iter().chain(pods)
}

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    let (large, mut figures) = (bout.size.workloads, Figures::default());
    let plan = Plan { has_pods: true, ..Plan::even(1, large, SMALL_GROUPS + 1, 1) };
    let nodes: Vec<_> = (0..=large / 500).map(|index| Node::new(&format!("n{index}"))).collect();
    for (form, name) in [(Form::Templated, "templates"), (Form::Gathered, "gathered pods"), (Form::Plain, "plain pods")]
    {
        let cluster = Cluster::start(None, &nodes)?;
        bout.stage(cluster.server(), &plan).play(|stage| {
            let mut run = Run::start(stage, 0)?;
            run.rest()?;
            let names = [(large.div_ceil(10), SMALL_GROUPS), (large, 1)].map(|(size, groups)| -> Result<String> {
                let before = run.controller_cpu_seconds()?;
                for _ in 0..groups {
                    let index = run.ledger.all.finished;
                    stage.send(create(form, index, size))?;
                    run.until("the group has finished", |ledger| ledger.all.finished > index)?;
                }
                run.rest()?;
                let name = format!("{name}: CPU for {size}");
                figures.add(&name, Unit::Seconds, (run.controller_cpu_seconds()? - before) / groups as f64);
                Ok(name)
            });
            let [small, large] = names;
            figures.ratio(&format!("{name}: the large over the small"), &large?, &small?);
            cluster.check()
        })?;
    }
    Ok(figures)
}
