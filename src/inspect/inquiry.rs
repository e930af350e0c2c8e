//! Both sides of an Inquiry, by which someone who cannot read the whole cluster gets the operator's own answer.
//!
//! The webhook cannot tell the API server from a pod that calls it. So a question lists the Workloads that its sender has
//! read, each by its name, its UID and its owner's. The answer is about those, and names no other.
//!
//! A victim is told its preemptor's UID, so a Workload without an owner counts only in the namespace of the Inquiry.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::answers::{Explanation, Overview, Place, Work};
use super::detail::explain;
use super::makers;
use super::overview::sort_waiting;
use super::shell::Shell;
use super::view::{Reader, View};
use super::work::row;
use crate::api::inquiry::Inquiry;
use crate::api::{Body, Key, Meta, Stamp, Uid};
use crate::cluster::client::within;
use crate::cluster::{Client, Failure};
use crate::state::{Cache, Task};

const MOST_KNOWN: usize = 5000;
const MOST_EXPLAINED: usize = 20;
const MOST_HOLDERS: usize = 100;
const MOST_SHELL_BYTES: usize = 4096;
const TIMEOUT: Duration = Duration::from_secs(35);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    /// That of the Inquiry, which the webhook fills in.
    pub namespace: String,
    /// Each as `namespace/name/uid/owner's uid`.
    known: Vec<String>,
    /// So many of the first of those are to be explained.
    explained: usize,
    /// Whether the others are to be given their places.
    places: bool,
    shell: Shell,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// Why no leader is deciding.
    pub outage: Option<String>,
    /// Both by the Workload's `namespace/name`.
    pub explanations: BTreeMap<String, Explanation>,
    pub places: BTreeMap<String, (Option<Place>, Option<Stamp>)>,
}

impl Question {
    pub fn is_worth_a_look(&self) -> bool {
        let shell: usize = self.shell.muster.iter().chain(&self.shell.flags).map(|word| word.len() + 1).sum();
        (1..=MOST_KNOWN).contains(&self.known.len()) && shell <= MOST_SHELL_BYTES
    }
}

fn proof(meta: &Meta) -> String {
    format!("{}/{}/{}", meta.key(), meta.uid, meta.controller.as_ref().map_or("", |owner| &owner.uid))
}

/// The operator's side.
pub fn answer(view: &mut View, Question { namespace: home, known, explained, places, shell }: Question) -> Answer {
    let proven = |entry: &String| {
        let [namespace, name, _, owner] = Vec::from_iter(entry.split('/'))[..] else { return None };
        let meta = &view.state.cache.workloads.get(&Key::new(namespace, name))?.meta;
        if proof(meta) != *entry || (owner.is_empty() && namespace != home) {
            return None;
        }
        Some((Task::Workload(meta.key()), meta.uid.clone()))
    };
    let proven = Vec::from_iter(known.iter().map(proven));
    let knows = HashSet::<Uid>::from_iter(proven.iter().flatten().map(|(_, uid)| uid.clone()));
    view.reader = Reader { shell, knows: Some(knows), most_holders: Some(MOST_HOLDERS) };
    let mut answer = Answer::default();
    for (task, _) in proven.iter().take(explained.min(MOST_EXPLAINED)).flatten() {
        answer.explanations.extend(explain(view, task, true).map(|it| (task.key().to_string(), it)));
    }
    for (task, _) in proven.iter().flatten().filter(|(task, _)| places && view.places.contains_key(task)) {
        answer.places.extend(row(view, task).map(|it| (task.key().to_string(), (it.place, it.estimated_start))));
    }
    answer
}

/// `None` if no webhook is registered for it.
pub async fn ask(client: &Client, namespace: &str, question: &Question) -> Result<Option<Answer>, Failure> {
    let kind = Inquiry::KIND;
    let object = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": {"name": "muster"}, "question": question});
    let mut made = within(TIMEOUT, client.preview(kind, namespace, &object)).await?;
    Ok(serde_json::from_value(made["answer"].take()).ok())
}

fn key_of(work: &Work) -> Option<Key> {
    Some(Key::new(&work.namespace, work.workload.as_ref()?))
}

/// The side of whoever asks. Where the operator gives no answer, what was worked out from the status stands.
pub struct Inquirer {
    client: Client,
    namespace: String,
    shell: Shell,
    /// Those that hold quota, and then the heads of the lines.
    known: Vec<(Key, String)>,
    /// What no longer needs saying once it has answered.
    caveat: String,
}

impl Inquirer {
    /// `None` for someone who can work it all out.
    pub fn new(client: &Client, namespace: &str, cache: &Cache, caveat: Option<String>, shell: &Shell) -> Option<Self> {
        let caveat = caveat?;
        let mut all = Vec::from_iter(cache.workloads.all());
        all.sort_by_key(|it| {
            let status = &it.body.status;
            (
                status.is_finished(),
                status.reservation().is_none(),
                Reverse(it.body.spec.priority),
                it.meta.creation_timestamp,
            )
        });
        let known = all.into_iter().map(|it| (it.meta.key(), proof(&it.meta))).collect();
        Some(Self { client: client.clone(), namespace: namespace.into(), shell: shell.clone(), known, caveat })
    }

    async fn ask(&self, explained: &[Key], places: bool) -> Answer {
        let (first, rest): (Vec<_>, Vec<_>) = self.known.iter().partition(|(key, _)| explained.contains(key));
        let known = first.iter().chain(&rest).take(MOST_KNOWN).map(|(_, proof)| proof.clone()).collect();
        let question =
            Question { known, explained: first.len(), places, shell: self.shell.clone(), ..Question::default() };
        ask(&self.client, &self.namespace, &question).await.ok().flatten().unwrap_or_default()
    }

    pub async fn improve(&self, answers: &mut [Explanation]) {
        for some in answers.chunks_mut(MOST_EXPLAINED) {
            let keys = Vec::from_iter(some.iter().filter(|it| it.outage.is_none()).filter_map(|it| key_of(&it.work)));
            let mut told = if keys.is_empty() { BTreeMap::new() } else { self.ask(&keys, false).await.explanations };
            for own in some {
                if let Some(better) = key_of(&own.work).and_then(|key| told.remove(&key.to_string())) {
                    // The operator was asked about a Workload, and says nothing of its maker.
                    let mut old = std::mem::replace(own, better);
                    own.summary = old.summary;
                    if old.remedies.first().is_some_and(|it| it == makers::RESUME) {
                        own.offer_first(makers::RESUME, old.commands.swap_remove(0));
                    }
                }
            }
        }
    }

    pub async fn improve_rows(&self, overview: &mut Overview) {
        if overview.waiting.is_empty() || overview.outage.is_some() {
            return;
        }
        let places = self.ask(&[], true).await.places;
        for work in overview.waiting.iter_mut().chain(&mut overview.gangs) {
            if let Some(told) = key_of(work).and_then(|key| places.get(&key.to_string())) {
                (work.place, work.estimated_start) = *told;
            }
        }
        sort_waiting(overview);
        for note in overview.notes.iter_mut().filter(|note| **note == self.caveat && !places.is_empty()) {
            *note = "Places and starts are Muster's own, and count work that you cannot see".into();
        }
    }
}
