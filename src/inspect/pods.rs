//! What has become of the pods of admitted work, in the words of the scheduler and of their containers.

use std::collections::BTreeSet;

use super::answers::{Explanation, PodTrouble, Progress, Work, WorkState};
use super::shell::Named;
use super::view::View;
use crate::api::builtin::trouble::{Source, Trouble};
use crate::api::pod_group::SCHEDULED;
use crate::api::{Body, Object, Pod, PodGroup, PodPhase, Workload};
use crate::engine::explain::counted;
use crate::reconcile::workload::facts::{Facts, facts, failed_pods};
use crate::state::pods::count;
use crate::state::{IndexKey, PodRef, Task, family};

/// The reasons of admitted work that does not run whole.
pub const STARTING: &str = "PodsStarting";
pub const MISSING: &str = "PodsMissing";
pub const FAILING: &str = "PodsFailing";

pub struct Pods<'a> {
    live: Vec<&'a PodRef>,
    wanted: Option<u32>,
    has_been_whole: bool,
}

impl<'a> Pods<'a> {
    pub fn of_workload(view: &View, object: &Object<Workload>, facts: &Facts<'a>) -> Self {
        let group = group_of(view, object).map(|group| &group.body.status);
        let has_been_whole = group.map_or(facts.has_been_whole, |status| status.has_been_whole());
        Self { live: facts.live.clone(), wanted: facts.wanted_pods, has_been_whole }
    }

    /// For one that names no queue.
    pub fn of_group(view: &'a View, group: &Object<PodGroup>) -> Self {
        let (status, mut live) = (&group.body.status, members(view, group));
        live.retain(|pod| pod.body.is_live());
        let wanted = status.subsets.iter().map(|it| it.size.saturating_sub(it.succeeded)).fold(0, u32::saturating_add);
        Self { live, wanted: Some(wanted), has_been_whole: status.has_been_whole() }
    }

    fn staying(&self) -> impl Iterator<Item = &'a PodRef> {
        self.live.iter().copied().filter(|pod| !pod.meta.is_deleting())
    }

    /// Says in a row where they are, and why they do not all run.
    pub fn tell(&self, view: &View, work: &mut Work) {
        let nodes = BTreeSet::from_iter(self.live.iter().filter_map(|pod| pod.body.node.as_deref()));
        work.nodes = nodes.into_iter().map(Into::into).collect();
        let is_seen = view.access.sees(Pod::KIND, &work.namespace) && (self.wanted.is_some() || !self.live.is_empty());
        if work.state != WorkState::Running || !is_seen {
            return;
        }
        let running = count(self.staying().filter(|pod| is_well(pod)));
        let of = self.wanted.unwrap_or(0).max(count(self.staying()));
        work.progress = Some(Progress { running, of });
        if running < of {
            let troubled = self.staying().find_map(|pod| Some((&pod.meta.name, pod.body.trouble.as_deref()?)));
            let reason = match troubled {
                Some((_, trouble)) if trouble.source != Source::Scheduler => FAILING,
                _ if self.has_been_whole => MISSING,
                _ => STARTING,
            };
            let cause =
                troubled.map(|(pod, trouble)| format!(". Of pod {pod}, {}", quote(trouble))).unwrap_or_default();
            work.say(WorkState::Running, reason, &format!("{running} of {of} pods run{cause}"));
        }
    }
}

fn group_of<'a>(view: &'a View, object: &Object<Workload>) -> Option<&'a Object<PodGroup>> {
    let owner = object.meta.controller.as_ref().filter(|owner| owner.is(PodGroup::KIND))?;
    view.state.cache.pod_groups.get(&object.meta.key().sibling(&owner.name)).map(|group| &**group)
}

fn members<'a>(view: &'a View, group: &Object<PodGroup>) -> Vec<&'a PodRef> {
    let mut all = family::owned_by(&view.state.cache, &group.meta);
    all.extend(view.state.cache.pod_index.get(&IndexKey::Group(group.meta.key())).filter(|it| it.body.gated.is_none()));
    all.sort_by_key(|pod| &pod.meta.name);
    all.dedup_by_key(|pod| &pod.meta.name);
    all
}

fn is_well(pod: &PodRef) -> bool {
    pod.body.phase == PodPhase::Running && pod.body.trouble.is_none()
}

fn quote(Trouble { source, reason, message }: &Trouble) -> String {
    let message =
        if message.is_empty() { String::new() } else { format!(": {}", Vec::from_iter(message.lines()).join(" ")) };
    match source {
        Source::Scheduler => format!("the scheduler says {reason}{message}"),
        Source::Kubelet => format!("the kubelet says {reason}{message}"),
        Source::Container { name, exit_code: None } => format!("container {name} is in {reason}{message}"),
        Source::Container { name, exit_code: Some(code) } => {
            format!("container {name} exited with {code} ({reason}){message}")
        }
    }
}

fn trouble_of(view: &View, pod: &PodRef) -> PodTrouble {
    let (shell, named, body) = (&view.reader.shell, Named { kind: Pod::KIND, key: pod.meta.key() }, &pod.body);
    let is_gated = body.awaits_room.is_some() || body.gated.is_some();
    let (reason, message) = match (body.trouble.as_deref(), &body.node) {
        (Some(trouble), _) => (&*trouble.reason, quote(trouble)),
        _ if body.phase == PodPhase::Failed => ("Failed", "it has failed".into()),
        _ if is_gated => ("SchedulingGated", "it is gated until its queue has room for it".into()),
        _ if body.lacks_domain() => ("SchedulingGated", "it is gated until Muster has given it a domain".into()),
        (None, None) => ("Unscheduled", "no scheduler has bound it to a node, or said why not".into()),
        (None, Some(node)) if body.stalled_since.is_none() => {
            ("Initializing", format!("its init containers run on {node}"))
        }
        (None, Some(node)) => ("ContainerCreating", format!("its containers are being created on {node}")),
    };
    let command = match body.trouble.as_deref() {
        Some(Trouble { source: Source::Container { name, exit_code: Some(_) }, .. }) => {
            shell.kubectl("logs", &named, &["-c", name])
        }
        _ => shell.kubectl("describe", &named, &[]),
    };
    PodTrouble { pods: 1, pod: Some(pod.meta.name.to_string()), reason: reason.into(), message, command }
}

/// For work that does not run whole, or has failed.
pub fn add_troubles(view: &View, task: &Task, answer: &mut Explanation) {
    let (work, state) = (&answer.work, &view.state);
    let short = work.progress.filter(|_| work.is_short());
    if short.is_none() && (work.state != WorkState::Finished || work.reason == "Succeeded") {
        return;
    }
    let (pods, failed, owner, group) = match (view.workload(task), state.cache.pod_groups.get(task.key())) {
        (Some(object), _) => {
            let facts = facts(state, object);
            let owner = facts.owner.as_ref().map(|it| Named { kind: it.kind, key: it.key.clone() });
            (Pods::of_workload(view, object, &facts), failed_pods(state, object), owner, group_of(view, object))
        }
        (None, Some(group)) => {
            let failed = members(view, group).into_iter().filter(|pod| pod.body.phase == PodPhase::Failed).collect();
            (
                Pods::of_group(view, group),
                failed,
                Some(Named { kind: PodGroup::KIND, key: group.meta.key() }),
                Some(&**group),
            )
        }
        (None, None) => return,
    };
    for trouble in pods.staying().filter(|pod| !is_well(pod)).chain(failed).map(|pod| trouble_of(view, pod)) {
        match answer.troubles.iter_mut().find(|known| known.reason == trouble.reason) {
            Some(known) => known.pods += 1,
            None => answer.troubles.push(trouble),
        }
    }
    let absent = short.map_or(0, |it| it.of.saturating_sub(count(pods.staying())));
    answer.troubles.extend((absent > 0).then(|| PodTrouble {
        pods: absent,
        pod: None,
        reason: "NotCreated".into(),
        message: "not created yet. If that lasts, the Events of the owner say why".into(),
        command: owner.and_then(|owner| view.reader.shell.kubectl("describe", &owner, &[])),
    }));
    if let Some(status) = group.map(|group| &group.body.status) {
        let said = status.conditions.get(SCHEDULED).filter(|_| !status.conditions.is_true(SCHEDULED));
        answer.notes.extend(
            said.filter(|it| it.message != answer.work.message).map(|it| format!("Its PodGroup says: {}", it.message)),
        );
        let times = counted(status.replacements as usize, "time");
        answer
            .notes
            .extend((status.replacements > 0).then(|| format!("Lost members were replaced {times} since it started")));
    }
}
