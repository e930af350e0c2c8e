//! What a CRD's schema does to an object: pruning, defaults, and the checks of structure. Patterns, formats and rules in
//! CEL are not checked.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use serde_json::Value;

use super::{
    edit::fields,
    refusal::{Result, require},
    store::Resource,
};
use crate::{View, kinds::Kind};

/// Each file is read once, and kept for as long as the process.
pub fn read_crds(path: &Path) -> anyhow::Result<Vec<Resource>> {
    static READ: Mutex<BTreeMap<PathBuf, Vec<Resource>>> = Mutex::new(BTreeMap::new());
    if path.is_dir() {
        let each = fs::read_dir(path)?.map(|file| read_crds(&file?.path()));
        return Ok(each.collect::<anyhow::Result<Vec<_>>>()?.concat());
    }
    let mut read = READ.lock().unwrap();
    if !read.contains_key(path) {
        let crds: &'static [Value] = serde_saphyr::from_multiple(&fs::read_to_string(path)?)?.leak();
        read.insert(path.into(), crds.iter().flat_map(versions).collect());
    }
    Ok(read[path].clone())
}

fn versions(crd: &'static Value) -> impl Iterator<Item = Resource> {
    crd.items("/spec/versions").iter().map(|version| Resource {
        kind: Kind {
            api_version: format!("{}/{}", crd.text("/spec/group"), version.text("/name")).leak(),
            name: crd.text("/spec/names/kind"),
            namespaced: crd.text("/spec/scope") == "Namespaced",
        },
        has_status: version.at("/subresources/status").is_object(),
        schema: Some(version.at("/schema/openAPIV3Schema")),
    })
}

fn field_schema<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    schema["properties"].get(name).or(schema.get("additionalProperties"))
}

/// Drops the fields that the schema does not know or that are null, and fills in defaults.
pub fn conform(object: &mut Value, schema: &Value) {
    let own = ["apiVersion", "kind", "metadata"].map(|name| (name, object[name].take()));
    conform_part(object, schema);
    own.into_iter().for_each(|(name, value)| object[name] = value);
}

fn conform_part(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| conform_part(item, &schema["items"])),
        Value::Object(own) => {
            own.retain(|name, field| match field_schema(schema, name) {
                Some(schema) => !field.is_null() || schema["nullable"] == true,
                None => schema["x-kubernetes-preserve-unknown-fields"] == true,
            });
            for (name, default) in
                fields(&schema["properties"]).filter_map(|(name, it)| Some((name, it.get("default")?)))
            {
                own.entry(name).or_insert_with(|| default.clone());
            }
            for (name, field) in own {
                field_schema(schema, name).into_iter().for_each(|schema| conform_part(field, schema));
            }
        }
        _ => {}
    }
}

pub fn validate(value: &Value, schema: &Value, path: &str) -> Result<()> {
    let (kind, size, [least, most]) = match value {
        Value::Null => return Ok(()),
        Value::Bool(_) => ("boolean", 0.0, ["", ""]),
        Value::Number(number) => {
            (if number.is_f64() { "number" } else { "integer" }, number.as_f64().unwrap_or(0.0), ["minimum", "maximum"])
        }
        Value::String(text) => ("string", text.chars().count() as f64, ["minLength", "maxLength"]),
        Value::Array(items) => ("array", items.len() as f64, ["minItems", "maxItems"]),
        Value::Object(fields) => ("object", fields.len() as f64, ["minProperties", "maxProperties"]),
    };
    let is_typed =
        schema["type"].as_str().is_none_or(|wanted| wanted == kind || (wanted, kind) == ("number", "integer"));
    require(is_typed, || format!("{path} must be of type {}", schema["type"]))?;
    require(schema[least].as_f64().is_none_or(|limit| size >= limit), || format!("{path} is under its {least}"))?;
    require(schema[most].as_f64().is_none_or(|limit| size <= limit), || format!("{path} is over its {most}"))?;
    require(schema["enum"].as_array().is_none_or(|all| all.contains(value)), || format!("{path} cannot be {value}"))?;
    for name in schema.items("/required") {
        require(!value[name.text("")].is_null(), || format!("{path}.{} is required", name.text("")))?;
    }
    let (items, key) = (value.items(""), schema.text("/x-kubernetes-list-map-keys/0"));
    for (n, item) in items.iter().enumerate() {
        require(key.is_empty() || items[..n].iter().all(|other| other[key] != item[key]), || {
            format!("{path}[{n}] is a duplicate")
        })?;
        validate(item, &schema["items"], &format!("{path}[{n}]"))?;
    }
    for (name, field) in fields(value) {
        field_schema(schema, name).map_or(Ok(()), |schema| validate(field, schema, &format!("{path}.{name}")))?;
    }
    Ok(())
}
