//! Builds the CustomResourceDefinitions from the Rust types.
//!
//! The types use three shorthands, which are spelled out here: `x-default` for a default that the
//! server applies, `x-list-key` for a list that is merged by key, and `x-rules` for pairs of a CEL
//! rule and its message.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::Kind;
use super::kueue::{AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Workload, WorkloadPriorityClass};
use super::pod_group::PodGroup;
use super::schema::{Column, CustomResource};

pub struct Definition {
    pub kind: &'static Kind,
    pub manifest: Value,
}

pub fn all() -> Vec<Definition> {
    vec![
        define::<AdmissionCheck>(),
        define::<ClusterQueue>(),
        define::<Cohort>(),
        define::<LocalQueue>(),
        define::<super::kueue::ProvisioningRequestConfig>(),
        define::<ResourceFlavor>(),
        define::<super::kueue::Topology>(),
        define::<WorkloadPriorityClass>(),
        define::<Workload>(),
        define::<PodGroup>(),
        define::<super::queue_policy::QueuePolicy>(),
        define::<super::published_settings::PublishedSettings>(),
        define::<super::budget::Budget>(),
        define::<super::history::RunBatch>(),
        define::<super::inquiry::Inquiry>(),
    ]
}

fn define<T: CustomResource>() -> Definition {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(make_structural)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    for (field, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        schema["properties"][field] = json!({"type": kind});
    }
    let age = Column { kind: "date", ..Column::text("Age", ".metadata.creationTimestamp") };
    let columns = T::COLUMNS.iter().chain([&age]).map(|Column { name, kind, path, wide }| {
        let mut column = json!({"name": name, "type": kind, "jsonPath": path});
        // The server drops a priority of 0, and a tool that compares would see drift.
        if *wide {
            column["priority"] = json!(1);
        }
        column
    });
    let kind = T::KIND;
    let mut version = json!({
        "name": kind.version,
        "served": true,
        "storage": true,
        "additionalPrinterColumns": columns.collect::<Value>(),
    });
    if schema["properties"].get("status").is_some() {
        version["subresources"] = json!({"status": {}});
    }
    if !T::SELECTABLE.is_empty() {
        version["selectableFields"] = T::SELECTABLE.iter().map(|path| json!({"jsonPath": path})).collect();
    }
    version["schema"] = json!({"openAPIV3Schema": schema});
    let mut manifest = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural, kind.group)},
        "spec": {
            "group": kind.group,
            "scope": if T::NAMESPACED { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": kind.name,
                "listKind": format!("{}List", kind.name),
                "plural": kind.plural,
                "singular": kind.name.to_lowercase(),
                "shortNames": T::SHORT_NAMES,
            },
            "versions": [version],
        },
    });
    manifest.sort_all_objects();
    Definition { kind, manifest }
}

/// Rewrites one JSON Schema node into the dialect of CRDs, where an optional field is simply not required.
fn make_structural(schema: &mut Schema) {
    let Some(node) = schema.as_object_mut() else { return };
    if let Some(Value::Array(choices)) = node.remove("anyOf") {
        let present = choices.into_iter().filter(|choice| choice["type"] != "null");
        for (key, value) in present.filter_map(|choice| choice.as_object().cloned()).flatten() {
            node.entry(key).or_insert(value);
        }
    }
    if let Some(Value::Array(kinds)) = node.get("type") {
        node["type"] = kinds[0].clone();
    }
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if node.get("format").is_some_and(|format| format == "uint32") {
        node["format"] = json!("int32");
    }
    // Not every version of the server holds a number to its format.
    if node.get("format").is_some_and(|format| format == "int32") {
        node.entry("minimum").or_insert(json!(i32::MIN));
        node.entry("maximum").or_insert(json!(i32::MAX));
    }
    if let Some(Value::String(text)) = node.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    node.retain(|key, _| key != "default" && key != "title");
    if let Some(default) = node.remove("x-default") {
        node.insert("default".into(), default);
    }
    if let Some(key) = node.remove("x-list-key") {
        node.insert("x-kubernetes-list-type".into(), json!("map"));
        node.insert("x-kubernetes-list-map-keys".into(), if key.is_array() { key } else { json!([key]) });
    }
    if let Some(Value::Array(rules)) = node.remove("x-rules") {
        let rules = rules.iter().map(|pair| json!({"rule": pair[0], "message": pair[1]}));
        node.insert("x-kubernetes-validations".into(), rules.collect());
    }
}
