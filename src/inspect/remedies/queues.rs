//! The commands that change queues, Budgets and namespaces.

use serde_json::{Value, json};

use crate::api::budget::Budget;
use crate::api::builtin::{Namespace, ResourceQuota};
use crate::api::kueue::{ClusterQueue, Cohort, ResourceFlavor, ResourceGroup};
use crate::api::quantity::Quantity;
use crate::api::{Body, Key};
use crate::engine::explain::{Pool, Remedy};
use crate::engine::policy::Inactive;
use crate::engine::units::{Amount, FlavorName, ResourceName};
use crate::inspect::answers::Explanation;
use crate::inspect::shell::Named;
use crate::inspect::view::View;

pub fn change(view: &View, remedy: &Remedy, namespace: &str) -> Option<String> {
    let (cache, shell) = (&view.state.cache, &view.reader.shell);
    let of_queue =
        |name: &str| Some((Named::global(ClusterQueue::KIND, name), &cache.cluster_queues.named(name)?.body.spec));
    // Where quota follows the nodes, a figure in the spec is only a share.
    let is_plain = |flavor: &FlavorName| !matches!(view.state.engine.supply(flavor), Some(Ok(_)));
    match remedy {
        Remedy::Quota { queue, more, then: None, .. } if more.iter().all(|(flavor, ..)| is_plain(flavor)) => {
            let (named, spec) = of_queue(queue.as_str())?;
            let each = more.iter().map(|(flavor, resource, more)| {
                set_quota(&spec.resource_groups, flavor, resource, "nominalQuota", |nominal| nominal + *more)
            });
            shell.patch(&named, each.collect::<Option<Vec<_>>>()?.concat().into())
        }
        Remedy::BorrowingLimit { pool, flavor, resource, to } if is_plain(flavor) => {
            let (named, groups) = match pool {
                Pool::Queue(name) => of_queue(name.as_str()).map(|(named, spec)| (named, &spec.resource_groups))?,
                Pool::Cohort(name) => (
                    Named::global(Cohort::KIND, name.as_str()),
                    &cache.cohorts.named(name.as_str())?.body.spec.resource_groups,
                ),
            };
            shell.patch(&named, set_quota(groups, flavor, resource, "borrowingLimit", |_| *to)?.into())
        }
        Remedy::Cover { queue, need } => {
            let ((named, spec), group) = (of_queue(queue.as_str())?, "/spec/resourceGroups/0");
            let flavors = 0..spec.resource_groups.first()?.flavors.len();
            let edits = need.iter().flat_map(|(resource, need)| {
                let quota = json!({"name": resource.as_str(), "nominalQuota": need.spell(resource)});
                let each = flavors.clone().map(move |at| add(format!("{group}/flavors/{at}/resources/-"), &quota));
                each.chain([add(format!("{group}/coveredResources/-"), &json!(resource.as_str()))])
            });
            shell.patch(&named, edits.collect())
        }
        Remedy::Resume(queue) => shell.patch(&of_queue(queue.as_str())?.0, json!({"spec": {"stopPolicy": "None"}})),
        Remedy::Select { queue, .. } => {
            let (named, spec) = of_queue(queue.as_str())?;
            let own = "kubernetes.io/metadata.name";
            let Some(selector) = &spec.namespace_selector else {
                return shell.patch(&named, json!({"spec": {"namespaceSelector": {"matchLabels": {own: namespace}}}}));
            };
            // A label that the namespace has already may be what lets it into another queue.
            let has = &cache.namespaces.named(namespace)?.body.metadata.labels;
            let wanted = selector
                .match_labels
                .as_ref()
                .filter(|_| selector.match_expressions.iter().flatten().next().is_none())?;
            let is_free = wanted.iter().all(|(key, value)| has.get(key).is_none_or(|own| own == value));
            let labels = Vec::from_iter(wanted.iter().map(|(key, value)| format!("{key}={value}")));
            let labels = Vec::from_iter(labels.iter().map(String::as_str));
            shell.kubectl("label", &Named::global(Namespace::KIND, namespace), &labels).filter(|_| is_free)
        }
        Remedy::ResourceQuota(raises) => {
            let each = raises.chunk_by(|((one, _), _), ((other, _), _)| one == other).map(|raises| {
                let key = Key::new(namespace, &raises[0].0.0);
                let quota = &cache.resource_quotas.get(&key)?.body;
                let hard = raises
                    .iter()
                    .flat_map(|((_, meter), to)| quota.keys_of(meter).map(|key| (key.clone(), meter.spell(*to))));
                shell
                    .patch(&Named { kind: ResourceQuota::KIND, key }, json!({"spec": {"hard": Value::from_iter(hard)}}))
            });
            Some(each.collect::<Option<Vec<_>>>()?.join(" && "))
        }
        Remedy::Budget { budget, to } => {
            let (flavor, mut limits) = (
                to.flavor.as_ref().map(FlavorName::as_str),
                cache.budgets.named(budget.as_str())?.body.spec.limits.iter(),
            );
            let at = limits.position(|it| it.resource == to.resource.as_str() && it.flavor.as_deref() == flavor)?;
            let hours = add(format!("/spec/limits/{at}/hours"), &json!(Quantity::of(&to.resource, to.hours.parts().0)));
            let check = test(format!("/spec/limits/{at}/resource"), to.resource.as_str());
            shell.patch(&Named::global(Budget::KIND, budget.as_str()), json!([check, hours]))
        }
        _ => None,
    }
}

fn add(path: String, value: &Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

/// Lists may be reordered before the command is pasted, which then fails.
fn test(path: String, value: &str) -> Value {
    json!({"op": "test", "path": path, "value": value})
}

/// `value` is given the nominal quota.
fn set_quota(
    groups: &[ResourceGroup],
    flavor: &FlavorName,
    resource: &ResourceName,
    field: &str,
    value: impl Fn(Amount) -> Amount,
) -> Option<Vec<Value>> {
    let mut offers =
        groups.iter().enumerate().flat_map(|(group, it)| it.flavors.iter().enumerate().map(move |it| (group, it)));
    let (group, (at, offer)) = offers.find(|(_, (_, offer))| offer.name == flavor.as_str())?;
    let (line, quota) = offer.resources.iter().enumerate().find(|(_, it)| it.name == resource.as_str())?;
    let path = format!("/spec/resourceGroups/{group}/flavors/{at}");
    let value = json!(Quantity::of(resource, value(quota.nominal_quota.limit().ok()?)));
    let mut edits = Vec::new();
    edits.extend(
        (groups.iter().flat_map(|it| &it.flavors).count() > 1).then(|| test(format!("{path}/name"), &offer.name)),
    );
    edits.extend((offer.resources.len() > 1).then(|| test(format!("{path}/resources/{line}/name"), &quota.name)));
    edits.push(add(format!("{path}/resources/{line}/{field}"), &value));
    Some(edits)
}

pub fn add_missing_flavor(view: &View, answer: &mut Explanation) {
    let queue = answer.work.cluster_queue.as_deref().filter(|_| view.access.is_whole() && answer.work.place.is_some());
    if let Some(Inactive::FlavorNotFound(flavor)) = queue.and_then(|name| view.state.engine.inactive(&name.into())) {
        let command = view.reader.shell.create(&Named::global(ResourceFlavor::KIND, flavor.as_str()), json!({}));
        answer
            .offer(format!("Have ResourceFlavor {flavor} created. With no nodeLabels it stands for any node"), command);
    }
}
