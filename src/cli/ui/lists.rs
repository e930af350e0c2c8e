//! The lists of the page: which rows a search finds, and one page of those.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::inspect::answers::{Node, Overview, Preemption, Unqueued, Work, WorkState};
use crate::inspect::filter::flatten;

/// Each row with all the names that find it, in lower case. They are put together once for a look, not for each request.
pub struct List<T>(Vec<(T, String)>);

pub trait Row: Serialize {
    fn names(&self) -> Vec<String>;

    /// Its ClusterQueue, and its namespace with its LocalQueue.
    fn queues(&self) -> (Option<&str>, Option<(&str, &str)>);

    fn has_id(&self, _: &str) -> bool {
        false
    }
}

/// As people write a name: `team/job/train` has `job/train` in it, but not `team/train`.
fn spellings(namespace: &str, name: &str) -> [String; 2] {
    [format!("{namespace}/{name}"), format!("{namespace}/{}", name.split_once('/').map_or(name, |(_, own)| own))]
}

impl Row for Work {
    fn names(&self) -> Vec<String> {
        let owners = [Some(&self.name), self.workload.as_ref(), self.made_by.as_ref(), self.local_queue.as_ref()];
        let state = match self.state {
            WorkState::Stopping => "Stopping draining",
            WorkState::Finished => "Finished ended",
            state if state.is_pending() => "Waiting",
            _ => "",
        };
        let others = self.cluster_queue.iter().chain(&self.flavors).chain(&self.nodes).chain([&self.reason]).cloned();
        let owners = owners.into_iter().flatten().flat_map(|name| spellings(&self.namespace, name));
        owners.chain(others).chain([format!("{:?} {state}", self.state)]).collect()
    }

    fn queues(&self) -> (Option<&str>, Option<(&str, &str)>) {
        (self.cluster_queue.as_deref(), self.local_queue.as_deref().map(|name| (&*self.namespace, name)))
    }

    fn has_id(&self, id: &str) -> bool {
        id.split_once('/') == Some((&self.namespace, self.workload.as_ref().unwrap_or(&self.name)))
    }
}

impl Row for Preemption {
    fn names(&self) -> Vec<String> {
        let both = self.eviction.by.iter().chain([&self.victim]).flat_map(|it| spellings(&it.namespace, &it.name));
        both.chain(self.cluster_queue.clone()).chain([self.eviction.reason.clone()]).collect()
    }

    fn queues(&self) -> (Option<&str>, Option<(&str, &str)>) {
        (self.cluster_queue.as_deref(), None)
    }
}

impl Row for Unqueued {
    fn names(&self) -> Vec<String> {
        spellings(&self.namespace, &self.name).into_iter().chain(self.nodes.iter().cloned()).collect()
    }

    fn queues(&self) -> (Option<&str>, Option<(&str, &str)>) {
        (None, None)
    }
}

pub struct Search<'a> {
    /// In lower case.
    pub words: Vec<String>,
    pub queue: Option<&'a Node>,
    /// The work that is open or has the focus. It stays in sight when it moves to another page.
    pub kept: [String; 2],
}

impl<T: Row> List<T> {
    fn of(rows: impl IntoIterator<Item = T>) -> Self {
        let entry = |row: T| {
            let names = row.names().join(" ").to_lowercase();
            (row, names)
        };
        Self(rows.into_iter().map(entry).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn page(&self, search: &Search, page: usize, size: usize) -> Value {
        let below = search.queue.map(|node| flatten(std::slice::from_ref(node)));
        let named =
            |kind| HashSet::<&str>::from_iter(below.iter().flatten().filter(|it| it.kind == kind).map(|it| &*it.name));
        let (cluster_queues, local) =
            (named("ClusterQueue"), named("LocalQueue").into_iter().find_map(|it| it.split_once('/')));
        let is_below = |row: &T| {
            let (cluster_queue, own) = row.queues();
            below.is_none()
                || cluster_queue.is_some_and(|it| cluster_queues.contains(it))
                || (local.is_some() && own == local)
        };
        let found =
            self.0.iter().filter(|(row, names)| search.words.iter().all(|word| names.contains(word)) && is_below(row));
        let found = Vec::from_iter(found.map(|(row, _)| row));
        let is_kept = |row: &T| search.kept.iter().any(|id| !id.is_empty() && row.has_id(id));
        paged(&found, page, size, |row| is_kept(row))
    }
}

/// Rows that `is_kept` are served with any page, under `kept` if they are of another.
pub fn paged<T: Serialize>(all: &[T], page: usize, size: usize, is_kept: impl Fn(&T) -> bool) -> Value {
    let page = page.min(all.len().saturating_sub(1) / size);
    let kept =
        Vec::from_iter(all.iter().enumerate().filter(|(at, row)| at / size != page && is_kept(row)).map(|it| it.1));
    json!({"total": all.len(), "page": page, "size": size, "rows": all.chunks(size).nth(page).unwrap_or(&[]), "kept": kept})
}

pub struct Lists {
    pub waiting: List<Work>,
    pub running: List<Work>,
    pub draining: List<Work>,
    pub ended: List<Work>,
    pub gangs: List<Work>,
    pub preemptions: List<Preemption>,
    pub unqueued: List<Unqueued>,
}

impl Lists {
    pub fn take(overview: &mut Overview) -> Self {
        let (running, draining): (Vec<_>, Vec<_>) =
            overview.running.drain(..).partition(|it| it.state == WorkState::Running);
        Self {
            waiting: List::of(overview.waiting.drain(..)),
            running: List::of(running),
            draining: List::of(draining),
            ended: List::of(overview.ended.drain(..)),
            gangs: List::of(overview.gangs.drain(..)),
            preemptions: List::of(overview.preemptions.drain(..)),
            unqueued: List::of(overview.unqueued.drain(..)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(filter: &str, page: usize, kept: &str) -> Value {
        let work = |at: usize| Work {
            namespace: "team".into(),
            name: format!("job/run{at}x"),
            workload: Some(format!("job-run{at}x-0a1b2")),
            local_queue: Some(if at == 7 { "Night" } else { "day" }.into()),
            made_by: (at == 9).then(|| "cronjob/hourly".into()),
            state: if at == 8 { WorkState::Stopping } else { WorkState::Running },
            ..Work::default()
        };
        let words = filter.split_whitespace().map(Into::into).collect();
        let page = List::of((0..100).map(work)).page(
            &Search { words, queue: None, kept: [kept.into(), String::new()] },
            page,
            10,
        );
        json!([page["total"], page["rows"][0]["name"], page["kept"][0]["name"]])
    }

    #[test]
    fn work_is_found_by_any_of_its_names() {
        for (filter, at) in [
            ("team/run3x", 3),
            ("team/job/run3x", 3),
            ("job-run4x-0a1b2", 4),
            ("night", 7),
            ("draining", 8),
            ("hourly", 9),
        ] {
            assert_eq!(found(filter, 5, ""), json!([1, format!("job/run{at}x"), null]), "{filter}");
        }
    }

    #[test]
    fn open_work_is_served_with_any_page() {
        assert_eq!(found("", 2, "team/job-run99x-0a1b2"), json!([100, "job/run20x", "job/run99x"]));
        assert_eq!(found("", 9, "team/job-run99x-0a1b2"), json!([100, "job/run90x", null]));
    }
}
