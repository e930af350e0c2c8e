//! What each column of a trace in Muster's own form means.

use super::sheet::{MOST_COLUMNS, Sheet};
use crate::api::quantity::MOST_RESOURCES;
use crate::engine::units::ResourceName;
use crate::simulate::spelling::{hint, nearest, quoted};

pub const FIELDS: [&str; 7] = ["name", "queue", "submit", "duration", "pods", "priority", "limit"];
pub const TOPOLOGY: &str = "topology";
/// A column that only resembles one of these is ignored, like any other that is unknown.
pub const DETAILS: [&str; 5] = ["podset", "flavors", "grace", "waited", "evicted"];
/// Tells a resource with a name such as `gpu.memory` from a column that is to be ignored.
const ANY_RESOURCE: &str = "requests.";
const NATIVE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

pub struct Header {
    pub name: usize,
    pub queue: usize,
    pub submit: usize,
    pub duration: usize,
    pub pods: Option<usize>,
    pub priority: Option<usize>,
    pub limit: Option<usize>,
    pub topology: Option<usize>,
    pub pod_set: Option<usize>,
    pub flavors: Option<usize>,
    pub grace: Option<usize>,
    pub waited: Option<usize>,
    pub evicted: Option<usize>,
    pub resources: Vec<(usize, ResourceName)>,
    pub notes: Vec<String>,
}

fn is_resource(title: &str) -> bool {
    NATIVE.contains(&title) || title.starts_with("hugepages-") || title.contains('/') || title.starts_with(ANY_RESOURCE)
}

/// That of a resource's column.
pub fn title(resource: &ResourceName) -> String {
    format!("{}{resource}", if is_resource(resource.as_str()) { "" } else { ANY_RESOURCE })
}

pub fn is_header(titles: &[String]) -> bool {
    FIELDS.iter().filter(|field| titles.iter().any(|title| title == *field)).count() >= 2
}

fn usual(title: &str) -> &str {
    match title {
        "flavor" | "flavour" | "flavours" => "flavors",
        "pod set" | "pod_set" | "pod-set" => "podset",
        other => other,
    }
}

impl Header {
    pub fn of(sheet: &Sheet) -> Result<Self, String> {
        let titles = Vec::from_iter(sheet.titles.iter().map(|title| usual(title)));
        Self::new(&titles).map_err(|fault| format!("line {}{fault}", sheet.line))
    }

    fn new(titles: &[&str]) -> Result<Self, String> {
        let resources: Vec<(usize, ResourceName)> = (0..)
            .zip(titles)
            .filter(|(_, title)| is_resource(title))
            .map(|(at, it)| (at, it.strip_prefix(ANY_RESOURCE).unwrap_or(it).into()))
            .collect();
        if titles.len() > MOST_COLUMNS || resources.len() > MOST_RESOURCES {
            return Err(format!(" has more than {MOST_COLUMNS} columns, or more than {MOST_RESOURCES} resources"));
        }
        let find = |field: &str| titles.iter().position(|title| *title == field);
        let mut notes = Vec::new();
        for (at, title) in titles.iter().enumerate().filter(|(_, title)| !title.is_empty()) {
            let place = format!(", column {}: {}", at + 1, quoted(title));
            if FIELDS.contains(title) || DETAILS.contains(title) || *title == TOPOLOGY || is_resource(title) {
                if let Some(first) = find(title).filter(|first| *first != at) {
                    return Err(format!("{place} is column {} too", first + 1));
                }
            } else if let Some(meant) = mistaken_for(title, titles) {
                return Err(format!(
                    "{place} is not a column of a trace; call it {meant} and put any unit in its cells, or remove it"
                ));
            } else {
                let missing = DETAILS.into_iter().filter(|detail| find(detail).is_none());
                let first_word = title.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
                notes.push(format!("the column {} is ignored{}", quoted(title), hint(first_word, missing)));
            }
        }
        let need = |field: &str| find(field).ok_or_else(|| format!(": the header has no column {field}"));
        let [pod_set, flavors, grace, waited, evicted] = DETAILS.map(find);
        Ok(Self {
            name: need("name")?,
            queue: need("queue")?,
            submit: need("submit")?,
            duration: need("duration")?,
            pods: find("pods"),
            priority: find("priority"),
            limit: find("limit"),
            topology: find(TOPOLOGY),
            pod_set,
            flavors,
            grace,
            waited,
            evicted,
            resources,
            notes,
        })
    }

    /// The columns that may hold a number with a fraction.
    pub fn numeric(&self) -> impl Iterator<Item = usize> {
        let optional = [self.pods, self.priority, self.limit, self.grace, self.waited].into_iter().flatten();
        [self.submit, self.duration].into_iter().chain(optional).chain(self.resources.iter().map(|(at, _)| *at))
    }
}

/// The missing column that an unknown one seems meant to be. To ignore it would change the results.
fn mistaken_for(title: &str, titles: &[&str]) -> Option<&'static str> {
    if title.contains("gpu") && !titles.iter().any(|other| other.contains('/') || other.starts_with(ANY_RESOURCE)) {
        return Some("by its resource name, such as nvidia.com/gpu");
    }
    let missing = FIELDS.into_iter().chain(NATIVE).filter(|known| !titles.contains(known));
    let is_like = |known: &&str| title.contains(known) || (title.len() >= 3 && known.starts_with(title));
    let topology = Some(TOPOLOGY).filter(|known| !titles.contains(known));
    missing.clone().find(is_like).or_else(|| nearest(title, missing.chain(topology)))
}
