//! The section `resources`: what requests are charged as.

use serde_json::Value;

use super::devices;
use super::section::Section;
use crate::api::meta::names;
use crate::engine::units::ResourceName;
use crate::settings::charges::{Charges, Transformation};

pub fn read(section: &mut Section) -> Charges {
    let mut charges = Charges::PLAIN;
    charges.excluded_prefixes = section.take("excludeResourcePrefixes").unwrap_or_default();
    if charges.excluded_prefixes.iter().any(String::is_empty) {
        section.refuse("excludeResourcePrefixes", "an empty prefix would make every resource free");
    }
    charges.ignores_undeclared =
        section.either("quotaCheckStrategy", ["BlockUndeclared", "IgnoreUndeclared"]) == Some(true);
    if charges.ignores_undeclared && !charges.excluded_prefixes.is_empty() {
        section.refuse("quotaCheckStrategy", "IgnoreUndeclared cannot be combined with excludeResourcePrefixes");
    }
    section.each("transformations", |item| {
        let (input, rule) = (item.require("input").parse("input", resource), transformation(item));
        if let Some(input) = input.filter(|input| charges.transformations.insert(input.clone(), rule).is_some()) {
            item.refuse("input", format!("{input} has a transformation already"));
        }
    });
    section.each("deviceClassMappings", |item| {
        let name = item.require("name").parse("name", resource);
        devices::read(item, name, &mut charges.devices);
    });
    charges
}

/// A queue that covers `pods` counts the pods themselves, whatever they request.
fn resource(name: String) -> Result<ResourceName, String> {
    names::key("it", &name)?;
    if name == "pods" { Err("pods is the count of pods, and not a request".into()) } else { Ok(name.as_str().into()) }
}

fn transformation(item: &mut Section) -> Transformation {
    let factor = |name: String, value: Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok((resource(name)?, text.parse().map_err(|error| format!("{text:?} {error}"))?))
    };
    let outputs = item.section("outputs", |outputs| {
        let names = outputs.names().into_iter();
        names.filter_map(|name| outputs.require(&name).parse(&name, |value| factor(name.clone(), value))).collect()
    });
    Transformation {
        keeps_input: item.either("strategy", ["Retain", "Replace"]) != Some(true),
        multiplier: item.parse("multiplyBy", resource),
        outputs: outputs.unwrap_or_default(),
    }
}
