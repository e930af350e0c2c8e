//! What the author of new work is told at once, where it is stored and then would only wait.

use serde_json::Value;

use super::fields::MetaKey;
use super::hook::Hook;
use crate::api::keys;

/// Each sort of new work comes by one of these hooks.
pub fn of_new_work(hook: Hook, object: &Value) -> Option<String> {
    let is_work = match hook {
        Hook::SuspendJob | Hook::HoldKind | Hook::GatePod | Hook::CheckTemplates => true,
        Hook::Validate => object["kind"] == "Workload",
        _ => false,
    };
    let is_maker = matches!(hook, Hook::LabelTemplate | Hook::LabelJobTemplate | Hook::LabelGroupTemplates);
    let own = || keys::unsupported(|key| MetaKey::Annotation(key).of(object).or(MetaKey::Label(key).of(object)));
    let why =
        is_work.then(own).flatten().or_else(|| (is_work || is_maker).then(|| in_templates(&object["spec"]))?)?;
    Some(format!("{why}. The work does not start while it has that"))
}

fn in_templates(part: &Value) -> Option<String> {
    match part {
        Value::Object(fields) => keys::unsupported(|key| MetaKey::Annotation(key).of(part))
            .or_else(|| fields.values().find_map(in_templates)),
        Value::Array(items) => items.iter().find_map(in_templates),
        _ => None,
    }
}
