//! The rule for kinds that Kueue queues and Muster does not, whose queue label would otherwise hold nothing.

use serde_json::Value;

use super::denial::Denial;
use super::fields::QUEUE;
use crate::api::described::{Kinds, UnsupportedKind};

/// For an object that has just gained the queue label.
pub fn check(kinds: &Kinds, object: &Value) -> Result<(), Denial> {
    let (group, _) = object["apiVersion"].as_str().unwrap_or_default().split_once('/').unwrap_or_default();
    let refused =
        kinds.unsupported.iter().find(|it| it.is_refused && it.kind.group == group && object["kind"] == it.kind.name);
    let mut templates = Vec::new();
    find_templates(&object["spec"], &mut templates);
    let are_pods_queued = !templates.is_empty() && templates.into_iter().all(|template| QUEUE.of(template).is_some());
    match refused {
        Some(UnsupportedKind { kind, .. }) if !are_pods_queued => Err(Denial::UnsupportedKind(kind.name, kind.group)),
        _ => Ok(()),
    }
}

fn find_templates<'a>(part: &'a Value, found: &mut Vec<&'a Value>) {
    match part {
        _ if part["spec"]["containers"].is_array() => found.push(part),
        Value::Object(fields) => fields.values().for_each(|inner| find_templates(inner, found)),
        Value::Array(items) => items.iter().for_each(|inner| find_templates(inner, found)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::keys;

    #[test]
    fn it_is_refused_unless_all_its_pods_are_queued_or_it_is_left_to_another() {
        let answer = |kinds: &str, queues: &[&str]| {
            let template =
                |queue| json!({"metadata": {"labels": {keys::QUEUE_NAME: queue}}, "spec": {"containers": []}});
            let spec = json!({"components": Vec::from_iter(queues.iter().map(template))});
            let object = json!({"apiVersion": "kubeflow.org/v1", "kind": "MPIJob", "spec": spec});
            check(Kinds::choose(kinds).unwrap(), &object)
        };
        let refused = || Err(Denial::UnsupportedKind("MPIJob", "kubeflow.org"));
        assert_eq!(answer("", &[]), refused());
        assert_eq!(answer("", &["main", ""]), refused());
        assert_eq!(answer("", &["main", "main"]), Ok(()));
        assert_eq!(answer("MPIJob: false", &[]), Ok(()));
    }
}
