//! Narrows an overview to one queue, flavor, resource or node.

use std::collections::HashSet;

use super::answers::{Node, Overview, Work};
use super::holdings::is_device;
use super::view::View;
use crate::api::{Body, Key, builtin};
use crate::engine::units::Resources;
use crate::simulate::spelling::likest;
use crate::state::PodRef;

#[derive(Clone, Default)]
pub struct Filter {
    /// The empty one stands for all. It leaves the tree whole.
    pub namespace: String,
    /// A ClusterQueue, a Cohort or a LocalQueue, which may be `namespace/name`.
    pub queue: Option<String>,
    pub flavor: Option<String>,
    pub resource: Option<String>,
    pub node: Option<String>,
}

fn allows(wanted: &Option<String>, name: &str) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == name)
}

impl Filter {
    pub fn of(namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..Self::default() }
    }

    pub fn is_narrow(&self) -> bool {
        [&self.queue, &self.flavor, &self.resource, &self.node].iter().any(|part| part.is_some())
    }

    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.namespace.is_empty() || self.namespace == namespace
    }

    fn names_local(&self, namespace: &str, name: &str) -> bool {
        self.queue.as_ref().is_some_and(|it| it == name || it.split_once('/') == Some((namespace, name)))
    }

    fn has_resource(&self, amounts: &Resources) -> bool {
        self.resource.is_none()
            || amounts.iter().any(|(name, it)| allows(&self.resource, name.as_str()) && it.millis() > 0)
    }

    /// Without a resource or a node to look for, only devices are worth a row.
    pub fn has_unqueued(&self, view: &View, pod: &PodRef, node: &str, cost: &Resources) -> bool {
        let is_notable = self.resource.is_some() || self.node.is_some() || cost.iter().any(|(name, _)| is_device(name));
        is_notable
            && self.queue.is_none()
            && self.has_namespace(&pod.meta.namespace)
            && self.has_resource(cost)
            && allows(&self.node, node)
            && self.flavor.as_ref().is_none_or(|flavor| covers(view, flavor, node))
    }

    /// A name that nothing has is an error, so that a slip does not look like an idle cluster.
    pub fn apply(&self, view: &View, overview: &mut Overview) -> Result<(), String> {
        if !self.is_narrow() {
            return Ok(());
        }
        self.check(view, overview)?;
        let has_quota = |flavor: &str, resource: &str| {
            let is_there = self.node.as_ref().is_none_or(|node| covers(view, flavor, node));
            allows(&self.flavor, flavor) && allows(&self.resource, resource) && is_there
        };
        let cache = &view.state.cache;
        // Whoever cannot see ClusterQueues has a tree of LocalQueues, each as `namespace/name`.
        let mut behind = HashSet::<String>::new();
        for local in cache.local_queues.within(&self.namespace) {
            let queue = &local.body.spec.cluster_queue;
            if self.names_local(&local.meta.namespace, &local.meta.name) || allows(&self.queue, queue) {
                behind.extend([queue.to_string(), local.meta.key().to_string()]);
            }
        }
        let is_named = |node: &Node| allows(&self.queue, &node.name);
        let chosen = Vec::from_iter(flatten(&overview.tree).into_iter().filter(|node| is_named(node)));
        let below: HashSet<String> =
            chosen.into_iter().flat_map(|node| flatten(std::slice::from_ref(node))).map(|it| it.name.clone()).collect();
        let is_in = |queue: &Option<String>| {
            self.queue.is_none() || *queue == self.queue || queue.as_ref().is_some_and(|it| below.contains(it))
        };
        let has_flavor = |work: &Work, flavor: &String| match work.flavors.is_empty() && work.state.is_pending() {
            true => {
                let queue = work.cluster_queue.as_ref().and_then(|name| cache.cluster_queues.named(name));
                queue.is_some_and(|queue| queue.body.spec.flavors().any(|it| it.name == *flavor))
            }
            false => work.flavors.contains(flavor),
        };
        for list in [&mut overview.waiting, &mut overview.running, &mut overview.gangs] {
            list.retain(|work| {
                (is_in(&work.cluster_queue)
                    || work.local_queue.as_ref().is_some_and(|it| self.names_local(&work.namespace, it)))
                    && self.has_resource(&work.needs)
                    && self.flavor.as_ref().is_none_or(|flavor| has_flavor(work, flavor))
                    && self.node.as_ref().is_none_or(|node| work.nodes.contains(node))
            });
        }
        let listed = HashSet::<(&str, &str)>::from_iter(
            overview.running.iter().chain(&overview.waiting).map(|it| (&*it.namespace, &*it.name)),
        );
        let is_by_queue = self.flavor.is_none() && self.resource.is_none() && self.node.is_none();
        overview.moves.retain(|it| listed.contains(&(&it.work.namespace, &it.work.name)));
        overview.preemptions.retain(|it| {
            listed.contains(&(&it.victim.namespace, &it.victim.name)) || (is_by_queue && is_in(&it.cluster_queue))
        });
        prune(&mut overview.tree, &|node| below.contains(&node.name) || behind.contains(&node.name), &has_quota);
        let shown = flatten(&overview.tree);
        let slots = HashSet::<(&str, &str)>::from_iter(
            shown.iter().flat_map(|it| &it.quotas).map(|it| (&*it.flavor, &*it.resource)),
        );
        overview.supplies.retain(|it| slots.contains(&(&it.flavor, &it.resource)));
        let subjects = HashSet::<String>::from_iter(shown.iter().map(|it| format!("{} {}", it.kind, it.name)));
        overview.budgets.retain(|it| subjects.contains(&it.subject));
        Ok(())
    }

    fn check(&self, view: &View, overview: &Overview) -> Result<(), String> {
        let (cache, nodes) = (&view.state.cache, flatten(&overview.tree));
        let quotas = || nodes.iter().flat_map(|node| &node.quotas);
        let locals = Vec::from_iter(cache.local_queues.all().flat_map(|it| {
            [it.meta.name.to_string(), it.meta.key().to_string(), it.body.spec.cluster_queue.to_string()]
        }));
        let queues = nodes.iter().map(|it| &*it.name).chain(locals.iter().map(String::as_str));
        let on_nodes = cache.nodes.all().flat_map(|it| it.body.0.allocatable.iter().map(|(name, _)| name.as_str()));
        known("queue", &self.queue, queues)?;
        known(
            "flavor",
            &self.flavor,
            quotas().map(|it| &*it.flavor).chain(cache.flavors.all().map(|it| &*it.meta.name)),
        )?;
        known("resource", &self.resource, quotas().map(|it| &*it.resource).chain(on_nodes))?;
        let node = self.node.clone().filter(|_| view.access.sees(builtin::Node::KIND, ""));
        known(
            "node",
            &node,
            cache.nodes.all().map(|it| &*it.meta.name).chain(cache.pods.all().filter_map(|it| it.body.node.as_deref())),
        )
    }
}

fn known<'a>(what: &str, wanted: &Option<String>, names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let Some(wanted) = wanted else { return Ok(()) };
    let names = std::collections::BTreeSet::from_iter(names);
    if names.contains(wanted.as_str()) {
        return Ok(());
    }
    let qualified = names.iter().copied().find(|name| name.ends_with(&format!("/{wanted}")));
    match qualified.or_else(|| likest(wanted, names).map(|(_, name)| name)) {
        Some(name) => Err(format!("you can see no {what} named {wanted}; the nearest is {name}")),
        None => Err(format!("you can see no {what}")),
    }
}

/// What cannot be seen rules nothing out.
fn covers(view: &View, flavor: &str, node: &str) -> bool {
    let both = view.state.cache.flavors.named(flavor).zip(view.state.cache.nodes.get(&Key::cluster(node)));
    both.is_none_or(|(flavor, node)| node.body.0.labels.include(&flavor.body.spec.node_labels))
}

pub fn flatten(tree: &[Node]) -> Vec<&Node> {
    tree.iter().flat_map(|node| std::iter::once(node).chain(flatten(&node.children))).collect()
}

/// Keeps the chosen members that have such quota, and the cohorts above them.
fn prune(tree: &mut Vec<Node>, is_chosen: &impl Fn(&Node) -> bool, has_quota: &impl Fn(&str, &str) -> bool) {
    tree.retain_mut(|node| {
        let had_quota = !node.quotas.is_empty();
        node.quotas.retain(|it| has_quota(&it.flavor, &it.resource));
        prune(&mut node.children, is_chosen, has_quota);
        !node.children.is_empty() || (is_chosen(node) && had_quota != node.quotas.is_empty())
    });
}
