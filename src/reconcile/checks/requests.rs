//! The next write for one Workload: the state of its checks, else deleting what is outdated, else a request.

use std::collections::HashSet;
use std::time::Duration;

use super::activity::{self, is_ours};
use super::answer::Answer;
use super::plan;
use crate::api::autoscaling::{CLASS_NAME, CONSUMES, ProvisioningRequest, RequestStatus};
use crate::api::kueue::conditions::ADMITTED;
use crate::api::kueue::{AdmissionCheck, AdmissionCheckState, CheckState, PodSetUpdate, ProvisioningConfigSpec};
use crate::api::{Body, Key, Meta, Object, Workload};
use crate::cluster::{Event, Patch, Target, Urgency};
use crate::engine::placement::Labels;
use crate::reconcile::orders::{RequestOrder, RequestPlan};
use crate::reconcile::{Action, Step};
use crate::state::State;

/// What is to become of the request and templates of one check.
enum Need<'a> {
    Nothing,
    /// Those of this attempt stay as they are, and none is made.
    Freeze,
    Filed(RequestPlan),
    Missing(RequestPlan, &'a ProvisioningConfigSpec),
}

pub fn decide(state: &State, key: &Key) -> Option<Step> {
    let cache = &state.cache;
    let workload = cache.workloads.get(key).filter(|_| activity::is_read(cache))?;
    let (old, target) = (&workload.body.status, Target::of(workload));
    let holds_quota =
        old.reservation().is_some() && !(old.is_evicted() || old.is_finished() || workload.meta.is_deleting());
    let mut status = old.clone();
    let mut needs = Vec::new();
    for (index, entry) in status.admission_checks.iter_mut().enumerate().filter(|_| holds_quota) {
        match cache.admission_checks.named(&entry.name) {
            Some(check) if is_ours(&check.body) => needs.push((index, follow(state, workload, &check.body, entry))),
            Some(_) => {}
            None => needs.push((index, Need::Freeze)),
        }
    }
    if let Some(patch) = Patch::status(target.clone(), old, &status) {
        let turned = status.admission_checks.iter().zip(&old.admission_checks).filter(|(a, b)| a.state != b.state);
        let events: Vec<Event> = turned.map(|(check, _)| announce(&target, check)).collect();
        let urgency = if events.is_empty() { Urgency::Reason } else { Urgency::Urgent };
        return Some(Step { events, ..Step::new(urgency, patch) });
    }
    let outdated = outdated(state, workload, &needs);
    if !outdated.is_empty() {
        return Some(Step::urgent(Action::Delete(outdated)));
    }
    needs.into_iter().find_map(|(index, need)| {
        let Need::Missing(plan, config) = need else { return None };
        let event = format!("Created ProvisioningRequest {}", plan.request);
        let described_owner =
            workload.meta.controller.as_ref().and_then(|owner| Some(&cache.kinds.of_owner(owner)?.kind));
        let (workload, config) = (workload.clone(), config.clone());
        let order = RequestOrder { workload, described_owner, check: index, plan, config, now: state.now };
        let step = Step::urgent(Action::Provision(order.into()));
        Some(step.with_event(Event::normal(target.clone(), "ProvisioningRequestCreated", event)))
    })
}

/// Brings the state of one check up to date.
fn follow<'a>(
    state: &'a State,
    workload: &Object<Workload>,
    check: &'a AdmissionCheck,
    entry: &mut AdmissionCheckState,
) -> Need<'a> {
    if matches!(entry.state, CheckState::Retry | CheckState::Rejected) {
        return Need::Freeze;
    }
    let (cache, now) = (&state.cache, state.now);
    let admitted = workload.body.status.conditions.is_true(ADMITTED);
    let name = plan::request_name(&workload.meta, entry);
    let request = cache.provisioning_requests.get(&workload.meta.key().sibling(&name));
    let request = request.filter(|request| is_held_by(&request.meta, workload));
    let config = activity::config(cache, check).map_err(|fault| format!("The check is not active. {fault}"));
    let attempt = plan::attempt(entry);
    let answer = |request: &Object<ProvisioningRequest>, config: &ProvisioningConfigSpec| {
        Answer::of(&name, &request.body.status, attempt, &config.retry_strategy, admitted)
    };
    // Pods name the request now. Only bad news counts, and no edit of the config replaces it.
    if admitted && entry.state == CheckState::Ready {
        // It needed no request, and admission came before an earlier one was cleared away.
        if entry.pod_set_updates.is_empty() {
            return Need::Nothing;
        }
        let news = request.zip(config.ok()).map(|(request, config)| answer(request, config));
        if let Some(news) = news.filter(|news| matches!(news.state, CheckState::Retry | CheckState::Rejected)) {
            news.record(entry, now);
        }
        return Need::Freeze;
    }
    let (plan, config) = match config.and_then(|config| Ok((plan::of(cache, workload, entry, config)?, config))) {
        Ok(planned) => planned,
        Err(fault) => {
            Answer::new(CheckState::Pending, fault).record(entry, now);
            return Need::Freeze;
        }
    };
    if plan.sets.is_empty() {
        Answer::new(CheckState::Ready, "No pod needs a resource that the autoscaler manages").record(entry, now);
        entry.pod_set_updates.clear();
        return Need::Nothing;
    }
    if let Some(request) = request.filter(|request| plan.made(&request.meta)) {
        let answer = answer(request, config);
        // Only as the check turns Ready, since pods may have started with them.
        if answer.state == CheckState::Ready && entry.state != CheckState::Ready {
            entry.pod_set_updates = updates(&plan, config, &request.body.status);
        }
        answer.record(entry, now);
        return Need::Filed(plan);
    }
    // A pending check keeps its message, which may say why the request cannot be created.
    if entry.state == CheckState::Ready {
        Answer::new(CheckState::Pending, format!("ProvisioningRequest {name} must be filed anew")).record(entry, now);
    }
    Need::Missing(plan, config)
}

fn updates(plan: &RequestPlan, config: &ProvisioningConfigSpec, status: &RequestStatus) -> Vec<PodSetUpdate> {
    let selectors = config.pod_set_updates.node_selector.iter().filter_map(|wanted| {
        let value = status.provisioning_class_details.get(&wanted.value_from_provisioning_class_detail)?;
        Some((wanted.key.clone(), value.clone()))
    });
    let node_selector: Labels = selectors.collect();
    let annotations = [(CONSUMES, &plan.request), (CLASS_NAME, &config.provisioning_class_name)];
    let update = |name: &String| PodSetUpdate {
        name: name.clone(),
        labels: Labels::new(),
        annotations: annotations.iter().map(|(key, value)| ((*key).into(), (*value).clone())).collect(),
        node_selector: node_selector.clone(),
        tolerations: Vec::new(),
    };
    plan.sets.iter().map(|set| update(&set.name)).collect()
}

/// The requests and templates of the Workload that no check needs.
fn outdated(state: &State, workload: &Object<Workload>, needs: &[(usize, Need)]) -> Vec<Target> {
    let filed = || state.cache.filed.of(&workload.meta.key()).filter(|(_, meta)| is_held_by(meta, workload));
    let mut kept = HashSet::new();
    for (index, need) in needs {
        let plan = match need {
            Need::Nothing => continue,
            Need::Freeze => None,
            Need::Filed(plan) | Need::Missing(plan, _) => Some(plan),
        };
        let request = plan::request_name(&workload.meta, &workload.body.status.admission_checks[*index]);
        let is_named = |target: &Target| {
            let (name, mut sets) = (&*target.key.name, workload.body.spec.pod_sets.iter());
            if target.kind == ProvisioningRequest::KIND {
                name == request
            } else {
                sets.any(|set| plan::template_name(&request, &set.name) == name)
            }
        };
        let current = filed().filter(|(target, meta)| is_named(target) && plan.is_none_or(|plan| plan.made(meta)));
        kept.extend(current.map(|(target, _)| &target.uid));
    }
    filed().map(|(target, _)| target).filter(|target| !kept.contains(&target.uid)).cloned().collect()
}

fn is_held_by(object: &Meta, workload: &Object<Workload>) -> bool {
    !object.is_deleting() && object.controller.as_ref().is_some_and(|owner| owner.uid == workload.meta.uid)
}

fn announce(workload: &Target, check: &AdmissionCheckState) -> Event {
    let message = format!("AdmissionCheck {} is {:?}. {}", check.name, check.state, check.message);
    let warning = matches!(check.state, CheckState::Retry | CheckState::Rejected);
    Event { warning, ..Event::normal(workload.clone(), "AdmissionCheckUpdated", message) }
}

/// A refusal becomes the check's message, since the Workload holds quota and must say what it waits for.
/// One that lasts as long as the first pause between attempts fails the attempt, which gives that quota up.
pub fn after_refusal(order: &RequestOrder, why: &str) -> Option<Patch> {
    let old = &order.workload.body.status;
    let mut status = old.clone();
    let (check, retry) = (&mut status.admission_checks[order.check], &order.config.retry_strategy);
    let say = |end: &str| format!("ProvisioningRequest {} cannot be filed{end}: {why}", order.plan.request);
    let timeout = Duration::from_secs(retry.backoff_base_seconds.into());
    let answer = match order.now > check.last_transition_time.time() + timeout {
        true => Answer::again(plan::attempt(check), retry, say),
        false => Answer::new(CheckState::Pending, say("")),
    };
    answer.record(check, order.now);
    Patch::status(Target::of(&order.workload), old, &status)
}
