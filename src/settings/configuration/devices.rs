//! One item of `resources.deviceClassMappings`.

use super::section::Section;
use crate::api::devices::Selector;
use crate::api::meta::names;
use crate::engine::units::ResourceName;
use crate::settings::devices::{Mapping, Mappings, Source};

pub fn read(item: &mut Section, resource: Option<ResourceName>, mappings: &mut Mappings) {
    let classes = item.require("deviceClassNames").parse("deviceClassNames", |classes: Vec<String>| {
        classes.iter().try_for_each(|class| names::key("one", class).or_else(|_| names::object_name("one", class)))?;
        if classes.is_empty() { Err("it must name a DeviceClass".into()) } else { Ok(classes) }
    });
    let first = mappings.sources.len();
    item.each("sources", |source| {
        if source.states("capacity") {
            source.refuse("capacity", "Muster does not count consumable capacity");
        } else {
            source.require("counter");
        }
        mappings.sources.extend(source.section("counter", counter).flatten());
    });
    let Some((resource, classes)) = resource.zip(classes) else { return };
    let new = Mapping { resource, classes, sources: first..mappings.sources.len() };
    let counters = |mapping: &Mapping| mappings.sources[mapping.sources.clone()].iter().map(|source| &source.counter);
    for old in &mappings.all {
        let is_apart = !old.sources.is_empty()
            && !new.sources.is_empty()
            && counters(old).all(|counter| counters(&new).all(|other| other != counter));
        if old.resource == new.resource {
            item.refuse("name", format!("{} has a mapping already", new.resource));
        } else if let Some(class) = new.classes.iter().find(|class| !is_apart && old.classes.contains(class)) {
            let why = format!("{class} is mapped to {} already, and only different counters can be both", old.resource);
            item.refuse("deviceClassNames", why);
        }
    }
    mappings.all.push(new);
}

fn counter(section: &mut Section) -> Option<Source> {
    let [counter, driver] = ["name", "driver"].map(|field| section.require(field).take(field));
    let selector = section.require("deviceSelector").section("deviceSelector", |selector| {
        let compile = |text: String| Selector::compile(&text);
        selector.require("cel").section("cel", |cel| cel.require("expression").parse("expression", compile))?
    });
    Some(Source { counter: counter?, driver: driver?, selector: selector?? })
}
