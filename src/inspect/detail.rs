//! One piece of work in depth: what it lacks, who is in its way, what would help and when it may start.

use super::answers::{Check, Explanation, Other, WorkState};
use super::misfit::{add_misfit, flavor_without_nodes, heed_topology};
use super::partial::{add_what_is_visible, withhold_verdict};
use super::pods::add_troubles;
use super::shortfalls::shortfall;
use super::sites::{add_sites, destination, nodes_of};
use super::view::View;
use super::work::{as_other, last_eviction, row};
use super::{budgets, recent, remedies};
use crate::api::history::RunRecord;
use crate::api::kueue::CheckState;
use crate::api::kueue::conditions::{PENDING_DOMAINS, QUOTA_RESERVED};
use crate::api::pod_group::SCHEDULED;
use crate::api::{Body, Key, Object, Pod, Stamp, Workload};
use crate::engine::explain::counted;
use crate::engine::reason::Reason;
use crate::engine::units::WorkloadId;
use crate::reconcile::workload::facts::facts;
use crate::state::naming::origin;
use crate::state::pods::is_irreplaceable;
use crate::state::{Parked, Task};

/// For a row of an overview.
pub fn explain_row(view: &mut View, namespace: &str, workload: Option<&str>, name: &str) -> Option<Explanation> {
    let task = match workload {
        Some(workload) => Task::Workload(Key::new(namespace, workload)),
        None => Task::PodGroup(Key::new(namespace, name.strip_prefix("podgroup/")?)),
    };
    explain(view, &task, true)
        .or_else(|| explain_gone(view, |it| it.namespace == namespace && Some(&*it.workload) == workload))
}

/// Deleted work, by the last run of it that the newest part of the record has.
pub fn explain_gone(view: &View, is_it: impl Fn(&RunRecord) -> bool) -> Option<Explanation> {
    let record = view.recorded.iter().rev().find(|record| is_it(record))?;
    let (work, eviction, outage) = (recent::as_ended(record), recent::preemption(record), view.outage.clone());
    Some(Explanation { work, submitted: true, eviction, outage, ..Explanation::default() })
}

pub fn explain(view: &mut View, task: &Task, submitted: bool) -> Option<Explanation> {
    let (work, unseen, outage) = (row(view, task)?, view.access.unseen(), view.outage.clone());
    let mut answer = Explanation { work, submitted, unseen, outage, ..Explanation::default() };
    let object = view.workload(task).cloned();
    if let Some(object) = &object {
        add_status(view, object, &mut answer);
        add_sites(view, object, &mut answer);
    }
    let record = view.state.records.get(task).filter(|_| !view.is_undescribed(task));
    match (record.map(|record| record.id), &object) {
        (Some(id), _) => add_verdict(view, task, id, &mut answer),
        (None, Some(object)) => add_what_is_visible(view, object, &mut answer),
        (None, None) if !submitted && answer.work.is_unjudged => withhold_verdict(&mut answer),
        (None, None) => {}
    }
    let stopping = object.filter(|_| answer.work.state == WorkState::Stopping);
    if let Some(facts) = stopping.as_ref().map(|object| facts(&view.state, object)).filter(|it| !it.live.is_empty()) {
        let pods = if facts.live.len() > 1 { "pods are" } else { "pod is" };
        let by = facts.lifetime.ends_by.map(|at| format!(", which should be by {}", Stamp::from(at.ceil_second())));
        answer.notes.push(format!("It is charged until its {pods} gone{}", by.unwrap_or_default()));
    }
    add_troubles(view, task, &mut answer);
    remedies::add_others(view, task, &mut answer);
    answer.start_note = answer.work.state.is_pending().then(|| start_note(view, task, &answer));
    answer.notes.extend(view.caveats.clone());
    if !submitted {
        answer.work.workload = None;
    }
    Some(answer)
}

fn add_status(view: &View, object: &Object<Workload>, answer: &mut Explanation) {
    let status = &object.body.status;
    answer.eviction = last_eviction(view, object);
    let facts = facts(&view.state, object);
    for (pods, words) in [
        (facts.gated_pods, "waiting for a terminating pod to go, or for room beside it in the queue"),
        (facts.stranded_pods, "of an earlier admission still terminating, and charged apart"),
    ] {
        answer.notes.extend((pods > 0).then(|| format!("It has {} {words}", counted(pods as usize, "pod"))));
    }
    if let Some(class) =
        facts.missing_class.as_ref().filter(|_| view.access.is_whole() && status.reservation().is_some())
    {
        answer
            .notes
            .push(format!("Its priority class {} does not exist, so it keeps the priority that it had", class.name));
    }
    let open = status.admission_checks.iter().filter(|check| check.state != CheckState::Ready);
    let spec = |name: &str| view.state.cache.admission_checks.named(name)?.body.spec.as_ref();
    answer.checks.extend(open.filter(|_| answer.work.state == WorkState::Checking).map(|check| Check {
        name: check.name.clone(),
        state: format!("{:?}", check.state),
        controller: spec(&check.name).map(|spec| spec.controller_name.clone()),
        message: check.message.clone(),
    }));
    let times = status.times_evicted();
    if times > u32::from(answer.eviction.is_some()) {
        answer.notes.push(format!("It has been evicted {} in all", counted(times as usize, "time")));
    }
}

fn add_verdict(view: &mut View, task: &Task, id: WorkloadId, answer: &mut Explanation) {
    let engine = &mut view.state.engine;
    let reason = engine.wait_in_full(id).map(|wait| wait.reason);
    let is_barred = matches!(reason, Some(Reason::QueueInactive { .. } | Reason::NamespaceNotSelected { .. }));
    let shortfalls = if is_barred { Vec::new() } else { engine.shortfalls(id) };
    let (obstructors, remedies) = (engine.obstructors(id, &shortfalls), engine.remedies(id, &shortfalls));
    let (victims, blocker) = (engine.victims_of(id), engine.blocker_of(id));
    answer.is_itemised =
        !shortfalls.is_empty() && matches!(reason, Some(Reason::Quota { .. })) && engine.reserved_start(id).is_none();
    answer.shortfalls = shortfalls.iter().map(shortfall).collect();
    remedies::rollout::add(view, task, answer);
    let record = view.state.records.get(task);
    let shape = record.and_then(|record| record.line.as_ref()).map(|(_, shape)| &**shape);
    let offered = remedies.iter().filter_map(|remedy| heed_topology(remedy.clone(), reason.as_ref(), shape));
    remedies::add_engines(view, task, offered, answer);
    let lack = view.state.engine.lacking(id).and_then(|lacking| lacking.reason.as_ref());
    reason.as_ref().or(lack).inspect(|reason| add_misfit(view, reason, shape, &shortfalls, answer));
    let mut nodes =
        if answer.node_shortage.is_some() || !answer.sites.is_empty() { nodes_of(view) } else { Default::default() };
    let mut locate = |id: WorkloadId, other: Other| match other.namespace.is_empty() {
        true => other,
        false => Other { nodes: nodes.remove(&id).unwrap_or_default(), ..other },
    };
    let (all, most) =
        (if victims.is_empty() { obstructors } else { Vec::new() }, view.reader.most_holders.unwrap_or(usize::MAX));
    answer.remaining_holders = all.len().saturating_sub(most);
    let holders = all.into_iter().take(most).filter_map(|it| {
        let other = as_other(view, view.state.records.task(it.id)?, it.why_spared.to_string())?;
        Some(locate(it.id, Other { holds: it.uses, ..other }))
    });
    answer.holders = holders.collect();
    answer.victims = victims.into_iter().filter_map(|victim| Some(locate(victim, as_victim(view, victim)?))).collect();
    answer.behind = blocker.and_then(|blocker| view.name_with(blocker));

    let preemptor = view.state.engine.eviction(id).and_then(|eviction| view.name_with(eviction.preemptor));
    let how = if answer.moves_to.is_empty() { "preempted by" } else { "moved for" };
    answer.notes.extend(preemptor.map(|it| format!("It is about to be {how} {it}")));
    let lacks_quota = shortfalls.iter().any(|row| row.lack.is_ok());
    answer.notes.extend(budgets::notes_on(view, id, answer.work.cluster_queue.as_deref(), lacks_quota));
    if answer.submitted {
        answer.notes.extend(disagreement(view, task, answer));
    }
}

/// The operator may lag, be down or have other flags, so its own word is given where it differs.
fn disagreement(view: &View, task: &Task, answer: &Explanation) -> Option<String> {
    let written = match task {
        Task::Workload(key) => view.state.cache.workloads.get(key)?.body.status.conditions.get(QUOTA_RESERVED),
        Task::PodGroup(key) => view.state.cache.pod_groups.get(key)?.body.status.conditions.get(SCHEDULED),
        _ => None,
    };
    let is_due = answer.work.state == WorkState::Starting;
    let differs = is_due || matches!(answer.work.state, WorkState::Waiting | WorkState::Preempting);
    let quote = written
        .filter(|it| differs && it.reason != answer.work.reason)
        .map(|it| format!("Muster last wrote: {}", it.message));
    let hint = (is_due && view.outage.is_none())
        .then(|| "If it does not start within seconds, check that Muster runs".to_owned());
    quote.into_iter().chain(hint).reduce(|quote, hint| format!("{quote}. {hint}"))
}

fn as_victim(view: &View, id: WorkloadId) -> Option<Other> {
    let (cache, task) = (&view.state.cache, view.state.records.task(id)?);
    let (record, Task::Workload(key)) = (view.state.records.get(task)?, task) else { return None };
    let object = cache.workloads.get(key)?;
    let live = counted(facts(&view.state, object).live.len(), "pod");
    let mut other = as_other(view, task, format!("{live} still terminating"))?;
    let to = Vec::from_iter(destination(view, object).into_iter().map(|site| site.message));
    if !to.is_empty() && view.state.is_overdue(record) != Some(true) {
        (other.moves, other.message) = (
            true,
            format!(
                "it keeps its quota, and starts again with {}",
                if view.may_name(&object.meta) { to.join(" and ") } else { "other nodes".into() }
            ),
        );
    } else if view.state.engine.eviction(record.id).is_some() {
        other.message = fate(view, object).into();
    } else if view.state.is_overdue(record) == Some(true) {
        other.message = format!("{live} should have stopped by now");
    }
    Some(other)
}

/// What becomes of work that is preempted. Pods that others made are deleted, and a run can only be cancelled.
fn fate(view: &View, object: &Object<Workload>) -> &'static str {
    let queue = object.body.status.reservation().map_or("", |admission| &admission.cluster_queue);
    let (cache, live) = (&view.state.cache, facts(&view.state, object).live);
    let kind = origin(cache.kinds, object).map(|(kind, _)| kind);
    let runs_once = kind.and_then(|kind| cache.kinds.of(kind)).is_some_and(|it| it.rules.stop.is_some());
    if runs_once || cache.policy(queue).to_engine().terminate || live.iter().any(|pod| is_irreplaceable(pod)) {
        "it ends for good"
    } else if kind == Some(Pod::KIND) {
        "its pods are deleted, and any that replace them queue"
    } else {
        "it queues again"
    }
}

fn start_note(view: &View, task: &Task, answer: &Explanation) -> String {
    let (work, record) = (&answer.work, view.state.records.get(task));
    let queue = work.cluster_queue.as_ref().and_then(|name| view.state.cache.cluster_queues.named(name));
    let checks: Vec<&str> = queue.iter().flat_map(|queue| queue.body.spec.checks()).map(|rule| &*rule.name).collect();
    let then = match checks.is_empty() {
        true => String::new(),
        false => {
            format!(", and then once those of the admission checks {} that apply have passed", checks.join(", "))
        }
    };
    let engine = &view.state.engine;
    let reason = record.and_then(|record| engine.wait(record.id)).map(|wait| wait.reason);
    let is_hopeless = matches!(reason, Some(Reason::ExceedsResourceQuota { .. } | Reason::Unstated { .. }))
        || reason.as_ref().is_some_and(Reason::is_unfundable)
        || work.is_stuck();
    // A Budget's name may tell of another namespace.
    let spent = record.and_then(|it| view.forecast.freed_by.get(&it.id)).filter(|_| view.reader.knows.is_none());
    match (work.state, work.estimated_start, record.and_then(|record| record.parked.as_ref())) {
        _ if view.outage.is_some() => "unknown: nothing starts until a leader decides".into(),
        (WorkState::Starting, ..) => format!("now{then}"),
        (WorkState::Checking, ..) if work.reason == PENDING_DOMAINS => {
            "unknown: it depends on when nodes have room".into()
        }
        (WorkState::Checking, ..) => "unknown: it depends on its admission checks".into(),
        (WorkState::Preempting, Some(_), _) => format!("if its victims use their whole grace period{then}"),
        (_, Some(_), _) if let Some(budget) = spent => {
            format!(
                "when Budget {budget} is spent, if other work runs to its declared limits and nothing new goes ahead{then}"
            )
        }
        (_, Some(_), _) if view.state.cache.budgets.all().next().is_some() => {
            format!("if work runs to its declared limits or the end of a Budget, and nothing new goes ahead{then}")
        }
        (_, Some(_), _) => format!("if work runs to its declared limits and nothing new goes ahead{then}"),
        (.., Some(Parked::Backoff(until))) => format!("unknown, but not before {until}"),
        _ if is_hopeless => "unknown: waiting alone will not let it in".into(),
        (.., Some(_)) => "unknown: it is not in line".into(),
        _ if view.is_undescribed(task) => "unknown: it takes the description of its kind to work out".into(),
        _ if !view.access.is_whole() => "unknown: it depends on work that you cannot see".into(),
        _ if record.is_none_or(|record| record.line.is_none()) => "unknown: it is not in line".into(),
        _ if reason.as_ref().is_some_and(|it| it.code() == "WaitingForBudget") => {
            "unknown: it takes a refill of its Budget, a higher limit there, or hours that running work leaves".into()
        }
        _ if matches!(&reason, Some(Reason::Nodes { misfit, .. }) if misfit.due.is_some()) => {
            "unknown: it takes a time limit, other nodes, or the end of the maintenance".into()
        }
        _ if reason.as_ref().is_some_and(|it| flavor_without_nodes(view, it).is_some()) => {
            "unknown: it takes nodes of its flavor".into()
        }
        _ if view.forecast.is_cut_short => "unknown: the forecast ran out of time before its turn".into(),
        _ if matches!(reason, Some(Reason::Nodes { .. } | Reason::MinResources { .. })) => {
            "unknown: it takes more nodes that match it, or the end of pods without a time limit".into()
        }
        _ => "unknown: work that declares no time limit runs in its way, or starts before it".into(),
    }
}
