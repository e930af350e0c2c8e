//! The commands that change the work itself, which its own user may run.

use std::time::Duration;

use serde_json::{Value, json};

use crate::api::builtin::kinds::DEPLOYMENT;
use crate::api::keys::{KUEUE_GROUP, MAX_EXEC_TIME, QUEUE_NAME};
use crate::api::kueue::{LocalQueue, StopPolicy, WorkloadPriorityClass};
use crate::api::{Body, Job, Key, Object, Pod, PodGroup, Workload};
use crate::engine::explain::Remedy;
use crate::engine::placement::Taint;
use crate::engine::units::Priority;
use crate::inspect::answers::Explanation;
use crate::inspect::makers;
use crate::inspect::shell::{Named, Shell};
use crate::inspect::sites::some_of;
use crate::inspect::view::View;
use crate::reconcile::owners::shared::terminate;
use crate::reconcile::workload::facts::{Facts, facts};
use crate::simulate::spelling::likest;
use crate::state::naming::{is_plain_group, origin};
use crate::state::{Task, requeue};

/// Words, and the command if there is one.
type Offer = (String, Option<String>);

pub struct Handle<'a> {
    view: &'a View,
    shell: &'a Shell,
    workload: Option<(&'a Object<Workload>, Facts<'a>)>,
    /// Whose labels count. `None` for a manifest, which is changed in its file.
    target: Option<Named>,
}

impl<'a> Handle<'a> {
    pub fn of(view: &'a View, task: &Task, submitted: bool) -> Self {
        let workload = view.workload(task).map(|object| (&**object, facts(&view.state, object)));
        let target = match (&workload, task) {
            (Some((_, Facts { owner: Some(owner), .. })), _) => {
                Some(Named { kind: owner.kind, key: owner.key.clone() })
            }
            (Some((object, _)), _) => match origin(view.state.cache.kinds, object) {
                Some((kind, _)) => {
                    object.meta.controller.as_ref().map(|it| Named { kind, key: task.key().sibling(&it.name) })
                }
                None => Some(Named { kind: Workload::KIND, key: task.key().clone() }),
            },
            (None, Task::PodGroup(key)) => Some(Named { kind: PodGroup::KIND, key: key.clone() }),
            (None, _) => None,
        };
        Self { view, shell: &view.reader.shell, workload, target: target.filter(|_| submitted) }
    }

    /// `None` unless the remedy is about the work itself, and `Some(None)` if it is not to be offered.
    pub fn own_change(&self, remedy: &Remedy, answer: &Explanation) -> Option<Option<Offer>> {
        let grace = self.workload.as_ref().map_or(Duration::ZERO, |(_, facts)| facts.lifetime.grace);
        let command = match remedy {
            Remedy::Priority { victims, .. } if *victims > 0 && self.is_held_by_itself(answer) => return Some(None),
            Remedy::Priority { least, .. } => return Some(Some(self.priority(remedy, *least))),
            Remedy::FewerPods { most } => self.fewer_pods(*most),
            Remedy::Tolerate { taint, .. } => self.tolerate(taint),
            // The time that is left shrinks until the command is pasted.
            Remedy::TimeLimit { most } => self.limit(most.mul_f64(0.9).saturating_sub(grace + Duration::from_secs(5))),
            Remedy::Shorter { most } => self.limit(*most),
            _ => return None,
        };
        Some(Some((remedy.to_string(), command)))
    }

    /// Sets a label, or the field that stands for it on a Workload that someone else runs.
    fn set(&self, key: &str, value: &str, spec: Value) -> Option<String> {
        let (target, is_group) =
            (self.target.as_ref()?, self.workload.iter().any(|(object, _)| is_plain_group(object)));
        match target.kind {
            kind if kind == Workload::KIND => self.shell.patch(target, json!({"spec": spec})),
            kind if kind == Pod::KIND && is_group => None,
            _ => self.shell.label(target, key, value),
        }
    }

    fn limit(&self, limit: Duration) -> Option<String> {
        let seconds = Some(limit.as_secs().min(i32::MAX as u64)).filter(|seconds| *seconds > 0)?;
        self.set(MAX_EXEC_TIME, &seconds.to_string(), json!({"maximumExecutionTimeSeconds": seconds}))
    }

    fn job(&self) -> Option<(&Named, &Object<Job>)> {
        let target = self.target.as_ref().filter(|target| target.kind == Job::KIND)?;
        Some((target, self.view.state.cache.jobs.get(&target.key)?))
    }

    /// A Job still does all its completions. A gang would not be whole.
    fn fewer_pods(&self, most: u32) -> Option<String> {
        let (target, _) = self.job().filter(|_| self.workload.iter().all(|(_, facts)| !facts.is_gang))?;
        self.shell.patch(target, json!({"spec": {"parallelism": most}}))
    }

    /// The API server allows that only while it is suspended, and has no start time.
    pub fn edit_template(&self, patch: Value) -> Option<String> {
        let (target, _) =
            self.job().filter(|(_, job)| job.body.spec.suspend && job.body.status.start_time.is_none())?;
        self.shell.patch(target, json!({"spec": {"template": patch}}))
    }

    fn tolerate(&self, Taint { key, value, effect }: &Taint) -> Option<String> {
        let own = self.job()?.1.body.spec.template.get()?.scheduling.tolerations.iter().map(|it| json!(it));
        let all = Value::from_iter(own.chain([json!({"key": key, "value": value, "effect": effect})]));
        self.edit_template(json!({"spec": {"tolerations": all}}))
    }

    fn give_class(&self, class: &str) -> Option<String> {
        self.shell.muster("priority", self.target.as_ref()?, &[class])
    }

    /// People give priority by a class, so the lowest that will do is named.
    fn priority(&self, remedy: &Remedy, least: Priority) -> Offer {
        let classes = self.view.state.cache.workload_priorities.all().filter(|class| class.body.value >= least.0);
        if let Some(class) = classes.min_by_key(|class| class.body.value) {
            return (
                format!("{remedy} (priority class {} has {})", class.meta.name, class.body.value),
                self.give_class(&class.meta.name),
            );
        }
        let class = format!("priority-{}", least.0);
        let create = self.shell.create(&Named::global(WorkloadPriorityClass::KIND, &class), json!({"value": least.0}));
        let both = create.zip(self.give_class(&class)).map(|(create, give)| format!("{create} && {give}"));
        (format!("{remedy} (no WorkloadPriorityClass is that high, so an administrator makes one)"), both)
    }

    /// A replica that preempted another of its Deployment would only stop one that serves.
    fn is_held_by_itself(&self, answer: &Explanation) -> bool {
        let (queue, cache) = (answer.work.cluster_queue.as_deref(), &self.view.state.cache);
        let siblings = self.workload.as_ref().and_then(|(object, _)| makers::siblings(cache, &object.meta, queue));
        siblings.is_some_and(|siblings| !siblings.all.is_empty())
    }

    pub fn add_ways_into_line(&self, answer: &mut Explanation) {
        if let Some((object, facts)) = &self.workload {
            let resume = || self.shell.muster("resume", self.target.as_ref()?, &[]);
            if terminate::why(object).is_some() {
                return answer.offer("Submit it again", None);
            } else if requeue::was_given_up(object) {
                return answer.offer("Queue it again, with its time and its retries counted anew", resume());
            } else if !object.body.spec.is_active() {
                return answer.offer("Activate it, which takes the right to edit its Workload", resume());
            } else if facts.is_paused {
                return answer.offer("Let it queue again", resume());
            }
            let missing = facts.missing_class.as_ref().filter(|class| class.group == KUEUE_GROUP);
            let classes = Vec::from_iter(self.view.state.cache.workload_priorities.all().map(|it| &*it.meta.name));
            if let Some(class) =
                missing.filter(|_| self.view.access.is_whole() && answer.work.reason == "Misconfigured")
            {
                match likest(&class.name, classes.iter().copied()).map(|(_, name)| name) {
                    Some(other) => answer.offer(
                        format!("Name a priority class that exists: {}", some_of(&classes)),
                        self.give_class(other),
                    ),
                    None => {
                        let create = self
                            .shell
                            .create(&Named::global(WorkloadPriorityClass::KIND, &class.name), json!({"value": 0}));
                        answer
                            .offer(format!("Have WorkloadPriorityClass {} created: there is none", class.name), create);
                    }
                }
            }
        }
        if let Some((words, command)) = self.other_local_queue(answer) {
            answer.offer(words, command);
        }
    }

    /// For a LocalQueue that is missing or stopped.
    fn other_local_queue(&self, Explanation { work, .. }: &Explanation) -> Option<Offer> {
        let name = work.local_queue.as_ref().filter(|_| self.view.access.sees(LocalQueue::KIND, &work.namespace))?;
        let (all, key) = (&self.view.state.cache.local_queues, Key::new(&work.namespace, name));
        if let Some(queue) = all.get(&key) {
            let command =
                self.shell.patch(&Named { kind: LocalQueue::KIND, key }, json!({"spec": {"stopPolicy": "None"}}));
            let words = format!("Set the stopPolicy of LocalQueue {name} to None");
            return (queue.body.spec.stop_policy != StopPolicy::None).then_some((words, command));
        }
        let others = Vec::from_iter(all.within(&work.namespace).map(|local| &*local.meta.name));
        let Some((_, other)) = likest(name, others.iter().copied()) else {
            return Some((format!("Have LocalQueue {name} created: the namespace has none"), None));
        };
        // The next pod of a Deployment, or Job of a CronJob, would have the same fault.
        let maker = self.workload.as_ref().and_then(|(object, _)| makers::of(&self.view.state.cache, &object.meta));
        let own = || self.set(QUEUE_NAME, other, json!({"queueName": other}));
        let command = match maker.and_then(|maker| Some((maker.kind, self.shell.label(&maker, QUEUE_NAME, other)?))) {
            Some((kind, command)) if kind == DEPLOYMENT => Some(command),
            Some((_, command)) => own().map(|own| format!("{command} && {own}")),
            None => own(),
        };
        Some((format!("Name a LocalQueue that the namespace has: {}", some_of(&others)), command))
    }
}
