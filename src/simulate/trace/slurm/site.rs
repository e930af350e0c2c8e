//! What Slurm's names stand for: the queue of an account or a partition, and the resource or flavor of a TRES.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::str::FromStr;

/// The user's wishes, and the names that the configurations have, all in lower case.
#[derive(Default)]
pub struct Site {
    pub mappings: Vec<Mapping>,
    /// ClusterQueues, and LocalQueues with their namespace.
    pub queues: BTreeSet<String>,
    pub resources: BTreeSet<String>,
    pub flavors: BTreeSet<String>,
    /// The sources of the mappings that have decided something.
    pub heeded: RefCell<BTreeSet<String>>,
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub from: String,
    pub to: String,
}

impl FromStr for Mapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_lowercase();
        let is_source =
            |from: &str| from.contains('/') || ["account:", "partition:"].iter().any(|it| from.starts_with(it));
        match text.split_once('=').map(|(from, to)| (from.trim(), to.trim())) {
            Some((from, to)) if is_source(from) && !to.is_empty() => Ok(Self { from: from.into(), to: to.into() }),
            _ => Err("write account:NAME=QUEUE, partition:NAME=QUEUE, gres/gpu=RESOURCE or gres/gpu:TYPE=FLAVOR"),
        }
    }
}

/// Slurm allows an underscore where Kubernetes does not.
fn as_name(word: &str) -> String {
    word.replace('_', "-")
}

impl Site {
    fn mapped(&self, from: &str) -> Option<String> {
        let mapping = self.mappings.iter().rfind(|it| it.from == from)?;
        self.heeded.borrow_mut().insert(mapping.from.clone());
        Some(mapping.to.clone())
    }

    pub fn check_queues(&self) -> Result<(), String> {
        match self.mappings.iter().find(|it| !it.from.contains('/') && !self.queues.contains(&it.to)) {
            Some(Mapping { from, to }) => Err(format!("--map {from}={to}: there is no queue {to}")),
            None => Ok(()),
        }
    }

    /// After the trace was read.
    pub fn idle_mappings(&self) -> Vec<String> {
        let heeded = self.heeded.borrow();
        let idle = self.mappings.iter().filter(|it| !heeded.contains(&it.from));
        idle.map(|Mapping { from, to }| format!("--map {from}={to} applies to no job")).collect()
    }

    pub fn maps_partitions(&self) -> bool {
        self.mappings.iter().any(|it| it.from.starts_with("partition:"))
    }

    /// An account that is mapped wins over a partition, and either over `*`.
    pub fn queue(&self, account: &str, partition: &str) -> Option<String> {
        let sources = [format!("account:{account}"), format!("partition:{partition}")];
        let stated = sources.iter().find_map(|from| self.mapped(from));
        let own = || Some(as_name(account)).filter(|name| self.queues.contains(name));
        stated.or_else(|| self.mapped("partition:*")).or_else(own).or_else(|| self.mapped("account:*"))
    }

    /// One that has quota, for a TRES such as `mem` or `gres/gpu`. An error has those that it may be.
    pub fn resource(&self, tres: &str) -> Result<Option<String>, Vec<&str>> {
        if let Some(mapped) = self.mapped(tres) {
            return Ok(Some(mapped));
        }
        let word = if tres == "mem" { "memory" } else { tres.strip_prefix("gres/").unwrap_or(tres) };
        let is_it = |name: &&str| name.strip_suffix(word).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        match Vec::from_iter(self.resources.iter().map(String::as_str).filter(is_it)) {
            several if several.len() > 1 => Err(several),
            one => Ok(one.first().map(|name| name.to_string())),
        }
    }

    /// For a TRES with a type, such as `gres/gpu:h100`.
    pub fn flavor(&self, tres: &str) -> Option<String> {
        self.mapped(tres).or_else(|| Some(as_name(tres.split_once(':')?.1)).filter(|it| self.flavors.contains(it)))
    }
}
