//! `muster hold`, `resume`, `requeue` and `priority`. They edit the object that its user made, with that user's rights.

mod work;

use serde_json::{Value, json};

use super::find::{self, Catalogue};
use super::kubectl::{Connection, Session};
use super::output::{self, inert};
use super::pages::list_if_allowed;
use super::process::{self, Result};
use crate::api::builtin::kinds::{CRON_JOB, DEPLOYMENT};
use crate::api::kueue::WorkloadPriorityClass;
use crate::api::manifests::title;
use crate::api::{Body, Object, Pod, Workload, keys};
use crate::inspect::sites::some_of;
use crate::reconcile::owners::shared::terminate;
use crate::state::requeue;
use work::{Namespace, is_maker, names_a_queue, runs_once};

#[derive(Clone, PartialEq)]
pub enum Verb {
    Hold,
    Resume,
    Requeue,
    /// With the name of the class.
    Priority(String),
}

#[derive(clap::Args)]
#[command(mut_arg("all_namespaces", |flag| flag.hide(true).conflicts_with("work")))]
pub struct Options {
    /// TYPE/NAME, TYPE NAME or NAME, such as job/train.
    #[arg(value_name = "WORK", required = true)]
    work: Vec<String>,
    /// Stops it even if it cannot start again, as a pod without a controller cannot.
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
#[command(mut_arg("all_namespaces", |flag| flag.hide(true).conflicts_with("work")))]
pub struct PriorityOptions {
    /// TYPE/NAME, TYPE NAME or NAME, such as job/train, and last the name of the WorkloadPriorityClass.
    #[arg(value_name = "WORK... CLASS", required = true)]
    work: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

pub fn give_priority(PriorityOptions { mut work, connection }: PriorityOptions) -> Result {
    let class =
        work.pop().filter(|_| !work.is_empty()).ok_or("name the work and then its class, such as job/train urgent")?;
    find::check_name(&class)?;
    run(Options { work, force: false, connection }, Verb::Priority(class))
}

/// Nothing is changed unless all that is named is found, and may be changed so.
pub fn run(Options { work, force, connection }: Options, verb: Verb) -> Result {
    let asked = find::parse(&work)?;
    process::block_on(async {
        let session = connection.connect_and_warn().await?;
        let value = if let Verb::Priority(class) = &verb { class_value(&session, class).await? } else { None };
        let (namespace, mut plans) = (Namespace::read(Catalogue::read(&session).await?).await?, Vec::new());
        for asked in &asked {
            let object = namespace.find(asked).await?;
            let mut plan = Plan { verb: &verb, force, value, edits: Vec::new(), lines: Vec::new() };
            if is_maker(&object) {
                plan.add_maker(&object)?;
            }
            for part in namespace.parts(&object).await?.iter().filter(|part| !is_maker(part)) {
                let workloads = namespace.workloads_of(part);
                if !(is_maker(&object) && has_ended(&workloads)) {
                    plan.add(part, &workloads)?;
                }
            }
            plans.push(plan);
        }
        for Plan { edits, lines, .. } in plans {
            for (object, patch) in edits {
                namespace.patch(&object, patch).await?;
            }
            output::print(String::from_iter(lines.iter().map(|line| format!("{}\n", inert(line)))))?;
        }
        Ok(())
    })
}

/// `None` for someone who may not read the classes.
async fn class_value(session: &Session, class: &str) -> Result<Option<i64>> {
    let mut all = Vec::new();
    if list_if_allowed(&session.client, WorkloadPriorityClass::KIND, "", |it: Value| all.push(it)).await?.is_err() {
        if class.parse::<i64>().is_ok() {
            return Err(format!("{class} is a number; give the name of a class, which muster explain offers").into());
        }
        eprintln!("note: you may not list priority classes; muster explain will say if {class} does not exist");
        return Ok(None);
    }
    let names = Vec::from_iter(all.iter().filter_map(|it| it["metadata"]["name"].as_str()));
    let others = if names.is_empty() { "there is none".into() } else { format!("there are {}", some_of(&names)) };
    let found = all.iter().find(|it| it["metadata"]["name"] == class);
    Ok(found.ok_or_else(|| format!("no WorkloadPriorityClass is named {class}: {others}"))?["value"].as_i64())
}

struct Plan<'a> {
    verb: &'a Verb,
    force: bool,
    /// That of the class.
    value: Option<i64>,
    edits: Vec<(Value, Value)>,
    lines: Vec<String>,
}

fn with_class(class: &str) -> Value {
    json!({"metadata": {"labels": {keys::PRIORITY_CLASS: class}}})
}

/// Gives what it makes a class. Only a maker that names a queue itself hands its labels down.
fn handing_down(maker: &Value, class: &str) -> Value {
    match (names_a_queue(maker), CRON_JOB.is_kind_of(maker)) {
        (true, _) => with_class(class),
        (false, true) => json!({"spec": {"jobTemplate": with_class(class)}}),
        (false, false) => json!({"spec": {"template": with_class(class)}}),
    }
}

fn has_ended(workloads: &[&Object<Workload>]) -> bool {
    let open = || workloads.iter().filter(|it| !it.body.status.is_finished());
    (open().count() == 0 && !workloads.is_empty()) || open().any(|it| terminate::why(it).is_some())
}

impl Plan<'_> {
    fn edit(&mut self, object: &Value, patch: Value, outcome: &str) {
        self.edits.push((object.clone(), patch));
        self.say(object, outcome);
    }

    fn say(&mut self, object: &Value, outcome: &str) {
        self.lines.push(format!("{} {outcome}", title(object)));
    }

    fn add_maker(&mut self, maker: &Value) -> Result {
        let (name, suspend) = (title(maker), |is_on: bool| json!({"spec": {"suspend": is_on}}));
        match (self.verb, CRON_JOB.is_kind_of(maker)) {
            (Verb::Hold, true) => self.edit(maker, suspend(true), "is suspended, and makes no more Jobs"),
            (Verb::Resume, true) => self.edit(maker, suspend(false), "makes Jobs by its schedule"),
            (Verb::Requeue, true) if maker["status"]["active"].is_null() => {
                self.say(maker, "has no Job to queue again")
            }
            (Verb::Requeue, true) => {}
            (Verb::Priority(class), true) => {
                self.edit(maker, handing_down(maker, class), &format!("gives its next Jobs the class {class}"))
            }
            (Verb::Priority(class), _) if DEPLOYMENT.is_kind_of(maker) => {
                self.edit(maker, handing_down(maker, class), &format!("rolls out pods of the class {class}"))
            }
            (Verb::Requeue, _) => {
                return Err(
                    format!("the pods of {name} queue one by one; kubectl rollout restart replaces them").into()
                );
            }
            (Verb::Priority(_), _) => {
                return Err(format!(
                    "the pods of {name} queue one by one; label its pod template {}",
                    keys::PRIORITY_CLASS
                )
                .into());
            }
            _ => {
                return Err(format!(
                    "the pods of {name} queue one by one, and are made anew; kubectl scale stops and starts them"
                )
                .into());
            }
        }
        Ok(())
    }

    fn add(&mut self, object: &Value, workloads: &[&Object<Workload>]) -> Result {
        let (name, meta) = (title(object), &object["metadata"]);
        let open = Vec::from_iter(workloads.iter().copied().filter(|it| !it.body.status.is_finished()));
        if has_ended(workloads) {
            return Err(format!("{name} has ended; submit it again").into());
        }
        if workloads.is_empty() && !names_a_queue(object) && *self.verb != Verb::Resume {
            return Err(format!("Muster does not queue {name}, which has no label {}", keys::QUEUE_NAME).into());
        }
        let runs = open.iter().any(|it| it.body.status.keeps_reservation());
        if runs && runs_once(object) && !self.force && matches!(self.verb, Verb::Hold | Verb::Requeue) {
            return Err(format!(
                "Muster cannot start {name} again once it is stopped; pass --force to stop it all the same"
            )
            .into());
        }
        if runs && Pod::KIND.is_kind_of(object) && !runs_once(object) && *self.verb == Verb::Hold {
            return Err(format!(
                "{name} would be replaced by a pod that is not held; scale down or suspend what made it"
            )
            .into());
        }
        let is_paused = meta["annotations"][keys::PAUSED].as_str().and_then(keys::truth) == Some(true);
        let is_active = open.iter().all(|it| it.body.spec.is_active());
        match (self.verb, Workload::KIND.is_kind_of(object)) {
            (Verb::Hold, is_bare) => {
                let patch = if is_bare {
                    json!({"spec": {"active": false}})
                } else {
                    json!({"metadata": {"annotations": {keys::PAUSED: "true"}}})
                };
                self.edit(object, patch, if runs { "is held, and its pods are stopped" } else { "is held" })
            }
            (Verb::Resume, _) if !is_paused && is_active => self.say(object, "is not held"),
            (Verb::Requeue, _) if is_paused => {
                return Err(format!("{name} is held; muster resume lets it queue again").into());
            }
            (Verb::Requeue, _) if !runs && is_active => self.say(object, "waits already"),
            (Verb::Requeue, true) if runs => {
                return Err(
                    format!("another controller runs {name}; hold it, and resume it once it has stopped").into()
                );
            }
            (Verb::Resume | Verb::Requeue, _) => self.queue_again(object, &open),
            (Verb::Priority(class), is_bare) => {
                let patch = match is_bare {
                    true => {
                        let value =
                            self.value.ok_or("a Workload needs the value of its class, which you may not read")?;
                        let class = json!({"group": keys::KUEUE_GROUP, "kind": WorkloadPriorityClass::KIND.name, "name": class});
                        json!({"spec": {"priorityClassRef": class, "priority": value}})
                    }
                    false => with_class(class),
                };
                let value = self.value.map(|value| format!(", which has the priority {value}")).unwrap_or_default();
                self.edit(object, patch, &format!("has the class {class}{value}"))
            }
        }
        Ok(())
    }

    fn queue_again(&mut self, object: &Value, workloads: &[&Object<Workload>]) {
        let (is_bare, mut turns) = (Workload::KIND.is_kind_of(object), Vec::new());
        for workload in workloads {
            if !workload.body.spec.is_active() && (is_bare || !requeue::was_given_up(workload)) {
                let (kind, meta) = (Workload::KIND, json!({"name": workload.meta.name, "uid": workload.meta.uid}));
                let stored = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": meta});
                self.edits.push((stored, json!({"spec": {"active": true}})));
            } else if *self.verb == Verb::Requeue || !workload.body.spec.is_active() {
                turns.push(requeue::turn(workload));
            }
        }
        let turns = Some(turns.join(",")).filter(|turns| !turns.is_empty());
        let patch = json!({"metadata": {"annotations": {keys::PAUSED: null, keys::REQUEUE: turns}}});
        self.edits.extend((!is_bare).then(|| (object.clone(), patch)));
        self.say(object, "queues again");
    }
}
