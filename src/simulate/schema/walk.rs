//! Holds a value against an OpenAPI schema as the API server does: defaults, fields, types, bounds and CEL rules.

use std::collections::{HashMap, HashSet};

use cel::{Context, Program};
use regex::Regex;
use serde_json::{Map, Value};

use crate::api::manifests::items;
use crate::api::quantity::Quantity;
use crate::api::schema::{DNS_LABEL, DNS_SUBDOMAIN, LABEL_KEY};
use crate::simulate::spelling::{hint, quoted};

/// In the schemas of Kubernetes' own kinds, a quantity, which may also be a number with a fraction.
pub const QUANTITY: &str = "x-quantity";

/// Keeps what it has compiled.
#[derive(Default)]
pub struct Walker {
    patterns: HashMap<&'static str, Regex>,
    rules: HashMap<&'static str, Program>,
}

type Checked = Result<(), String>;

fn require(holds: bool, fault: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(fault()) }
}

fn shown(value: &Value) -> String {
    match value {
        Value::Object(_) => "a map".into(),
        Value::Array(_) => "a list".into(),
        Value::String(text) => quoted(text),
        other => other.to_string(),
    }
}

fn check_type(schema: &Value, value: &Value, path: &str) -> Checked {
    let is_whole = value.is_i64() || value.is_u64();
    let is_int_or_string = schema["x-kubernetes-int-or-string"] == true;
    let (holds, wanted) = match schema["type"].as_str().unwrap_or_default() {
        "object" => (value.is_object(), "a map"),
        "array" => (value.is_array(), "a list"),
        "string" if value.is_number() || value.is_boolean() => (false, "text; put it in quotes"),
        "string" => (value.is_string(), "text"),
        "integer" => (is_whole, "a whole number"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "true or false"),
        _ => (!is_int_or_string || is_whole || value.is_string(), "a whole number, or a quantity in quotes"),
    };
    require(holds, || format!("{path} is {}, and must be {wanted}", shown(value)))?;
    if is_int_or_string || schema[QUANTITY] == true {
        Quantity::from(value.clone()).limit().map_err(|fault| format!("{path}: {fault}"))?;
    }
    schema["enum"].as_array().filter(|choices| !choices.contains(value)).map_or(Ok(()), |choices| {
        let choices = Vec::from_iter(choices.iter().filter_map(Value::as_str));
        Err(format!("{path} is {}, and must be one of {}", shown(value), choices.join(", ")))
    })
}

fn check_bounds(schema: &Value, value: &Value, path: &str) -> Checked {
    let (size, [least, most], unit) = match value {
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"], " character(s)"),
        Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"], " item(s)"),
        Value::Object(fields) => (fields.len() as f64, ["minProperties", "maxProperties"], " key(s)"),
        other => (other.as_f64().unwrap_or_default(), ["minimum", "maximum"], ""),
    };
    let (verb, must) = if unit.is_empty() { ("is", "be") } else { ("has", "have") };
    let fault = |side: &str, bound: f64| Err(format!("{path} {verb} {size}{unit}, and must {must} at {side} {bound}"));
    schema[least].as_f64().filter(|least| size < *least).map_or(Ok(()), |bound| fault("least", bound))?;
    schema[most].as_f64().filter(|most| size > *most).map_or(Ok(()), |bound| fault("most", bound))
}

fn check_unique(schema: &Value, list: &[Value], path: &str) -> Checked {
    let identity = |item: &Value| match schema["x-kubernetes-list-type"].as_str()? {
        "set" => Some(item.to_string()),
        "map" => {
            let keys = items(&schema["x-kubernetes-list-map-keys"]).filter_map(Value::as_str);
            Some(Vec::from_iter(keys.map(|key| format!("the {key} {}", item[key]))).join(" and "))
        }
        _ => None,
    };
    let mut seen = HashSet::new();
    let again = list.iter().filter_map(identity).find(|identity| !seen.insert(identity.clone()));
    again.map_or(Ok(()), |identity| Err(format!("{path} has {identity:.100} twice")))
}

fn form_of(pattern: &str) -> String {
    match pattern {
        DNS_SUBDOMAIN => "be a name of a to z and digits, with - or . between them".into(),
        DNS_LABEL => "be a name of a to z and digits, with - between them".into(),
        LABEL_KEY => "be the key of a label".into(),
        other => format!("match {other}"),
    }
}

/// With whole numbers as CEL's `int`, and the one reserved word that a rule of ours names escaped.
fn for_cel(value: &Value) -> cel::Value {
    let escaped = |key: &String| if key == "namespace" { "__namespace__".into() } else { key.clone() };
    match value {
        Value::Object(fields) => {
            HashMap::<String, _>::from_iter(fields.iter().map(|(key, it)| (escaped(key), for_cel(it)))).into()
        }
        Value::Array(items) => Vec::from_iter(items.iter().map(for_cel)).into(),
        Value::String(text) => text.clone().into(),
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::Null => cel::Value::Null,
    }
}

impl Walker {
    /// Fills in the defaults as it goes. `path` is empty for a whole object.
    pub fn walk(&mut self, schema: &'static Value, value: &mut Value, path: &str) -> Checked {
        check_type(schema, value, path)?;
        check_bounds(schema, value, path)?;
        match &mut *value {
            Value::String(text) => self.check_pattern(schema, text, path)?,
            Value::Array(list) => {
                let mut each = list.iter_mut().enumerate();
                each.try_for_each(|(at, item)| self.walk(&schema["items"], item, &format!("{path}[{at}]")))?;
                check_unique(schema, list, path)?;
            }
            Value::Object(fields) => self.walk_fields(schema, fields, path)?,
            _ => {}
        }
        self.check_rules(schema, value, path)
    }

    fn walk_fields(&mut self, schema: &'static Value, fields: &mut Map<String, Value>, path: &str) -> Checked {
        let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        let known = schema["properties"].as_object();
        for (name, default) in known.into_iter().flatten().filter_map(|(name, it)| Some((name, it.get("default")?))) {
            fields.entry(name).or_insert_with(|| default.clone());
        }
        for (name, field) in &mut *fields {
            let own = match (known, &schema["properties"][name]) {
                (Some(known), Value::Null) if schema["x-kubernetes-preserve-unknown-fields"] != true => {
                    return Err(format!(
                        "unknown field {}{}",
                        below(name),
                        hint(name, known.keys().map(String::as_str))
                    ));
                }
                (_, Value::Null) => &schema["additionalProperties"],
                (_, own) => own,
            };
            // What has no schema may hold anything.
            if !own.is_null() {
                self.walk(own, field, &below(name))?;
            }
        }
        let missing = items(&schema["required"]).filter_map(Value::as_str).find(|name| !fields.contains_key(*name));
        missing.map_or(Ok(()), |name| Err(format!("{} is missing", below(name))))
    }

    fn check_pattern(&mut self, schema: &'static Value, text: &str, path: &str) -> Checked {
        let Some(pattern) = schema["pattern"].as_str() else { return Ok(()) };
        let regex = self.patterns.entry(pattern).or_insert_with(|| Regex::new(pattern).expect("the CRDs are valid"));
        require(regex.is_match(text), || format!("{path} is {}, and must {}", quoted(text), form_of(pattern)))
    }

    /// A rule on edits does not apply to a new object.
    fn check_rules(&mut self, schema: &'static Value, value: &Value, path: &str) -> Checked {
        let rules =
            items(&schema["x-kubernetes-validations"]).filter_map(|it| it["rule"].as_str().zip(it["message"].as_str()));
        rules.filter(|(rule, _)| !rule.contains("oldSelf")).try_for_each(|(rule, message)| {
            let program = self.rules.entry(rule).or_insert_with(|| Program::compile(rule).expect("the CRDs are valid"));
            let mut context = Context::default();
            context.add_variable_from_value("self", for_cel(value));
            require(program.execute(&context) == Ok(true.into()), || format!("{path}: {message}"))
        })
    }
}
