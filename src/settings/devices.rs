//! Which quota the devices of a class are charged to.

use crate::api::devices::Selector;
use crate::engine::units::ResourceName;

#[derive(Debug, Default)]
pub struct Mappings {
    pub all: Vec<Mapping>,
    pub sources: Vec<Source>,
}

#[derive(Debug)]
pub struct Mapping {
    pub resource: ResourceName,
    pub classes: Vec<String>,
    /// Places among the sources. Without any, each device costs one.
    pub sources: std::ops::Range<usize>,
}

/// A counter that partitions of a device consume, and that they are charged.
#[derive(Debug)]
pub struct Source {
    pub counter: String,
    pub driver: String,
    pub selector: Selector,
}

impl Mappings {
    pub const NONE: Self = Self { all: Vec::new(), sources: Vec::new() };

    /// Several only if each has sources.
    pub fn of<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a Mapping> {
        self.all.iter().filter(move |mapping| mapping.classes.iter().any(|own| own == class))
    }

    pub fn sources_of<'a>(&'a self, class: &'a str) -> impl Iterator<Item = usize> {
        self.of(class).flat_map(|mapping| mapping.sources.clone())
    }
}
