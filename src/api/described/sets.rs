//! The rules by which a description finds an object's pod sets.

use serde::Deserialize;
use serde_json::Value;

use super::path::{Pointer, Predicate};
use super::{Fault, require};
use crate::api::keys;
use crate::api::kueue::MOST_POD_SETS;
use crate::api::meta::names::is_dns_label;
use crate::api::pod_template::Template;
use crate::api::topology_request::TopologyRequest;

/// One pod set, or one for each item of a list. `at` and `each` are what the other pointers start from.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetRule {
    pub at: Option<Pointer>,
    pub each: Option<Pointer>,
    pub when: Option<Predicate>,
    pub name: Option<String>,
    name_from: Option<Pointer>,
    template: Pointer,
    /// Multiplied together.
    #[serde(default)]
    count: Vec<Factor>,
    /// If its part of the object passes this, it has no pods.
    empty_when: Option<Predicate>,
    /// Whether its pods are made only after the others run.
    #[serde(default)]
    late: bool,
    /// The same, unless its part of the object passes this.
    late_unless: Option<Predicate>,
    /// The same for all items of `each` but the first, if the object passes this.
    in_order_when: Option<Predicate>,
    /// If the object passes all of these, a Job of the set that is complete never runs again.
    jobs_final_when: Option<Vec<Predicate>>,
    /// What ends the name of a Job that is made for the set while the object is held, and may miss later edits.
    held_job: Option<String>,
    ranks: Option<RankRule>,
    default_template: Option<Value>,
    default_image_from: Option<Pointer>,
    #[serde(default)]
    added_containers: Vec<AddedContainer>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Factor {
    field: Pointer,
    default: Option<u32>,
    at_least: Option<Pointer>,
    at_most: Option<Pointer>,
}

/// How a pod's rank is told from its labels.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RankRule {
    index_label: String,
    /// If the object passes this, indexes count from 1.
    from_one_when: Option<Predicate>,
    sub_group_label: Option<String>,
    sub_group_count: Option<Factor>,
}

/// A container that the kind's controller adds to the template.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AddedContainer {
    when: Option<Predicate>,
    container: Value,
    /// Where the object may state other resources for it.
    resources_from: Option<Pointer>,
}

impl AddedContainer {
    fn read(&self, object: &Value) -> Value {
        let mut container = self.container.clone();
        let stated = self.resources_from.as_ref().map(|from| from.of(object)).filter(|it| !it.is_null());
        if let Some((container, stated)) = container.as_object_mut().zip(stated) {
            container.insert("resources".into(), stated.clone());
        }
        container
    }
}

#[derive(Clone, Debug)]
pub struct Set {
    pub name: String,
    pub count: u32,
    /// Whether its pods are made only after the others run.
    pub late: bool,
    /// Whether a Job of it that is complete never runs again.
    pub has_final_jobs: bool,
    /// What ends the name of its Job, if that is made while the object is held.
    pub held_job: Option<String>,
    /// Only the fields that tell ranks are set.
    pub ranks: TopologyRequest,
    pub first_index: u32,
    pub template: Template,
    /// Where its template is or belongs in the object.
    pub pointer: String,
    /// The whole template, if the object has none.
    pub made: Option<Value>,
    /// The whole template, where its Workload cannot be given a pointer to it.
    pub whole: Option<Value>,
    /// The containers that its pods get beyond the template's.
    pub added: Vec<Value>,
}

impl Set {
    /// Whether its pods are made behind the gate of elastic work.
    pub fn is_gated(&self) -> bool {
        self.template.get().is_some_and(|template| template.scheduling.has_gate(keys::ELASTIC_GATE))
    }

    /// One whose template is worked out, and stands nowhere in the object.
    pub fn made(name: &str, count: u32, template: Value) -> Self {
        Self {
            name: name.into(),
            count,
            late: false,
            has_final_jobs: false,
            held_job: None,
            ranks: TopologyRequest::default(),
            first_index: 0,
            template: Template::of(&template),
            pointer: String::new(),
            made: Some(template),
            whole: None,
            added: Vec::new(),
        }
    }

    /// One whose template is put together from several fields, and that takes an admission at the pointer.
    pub(super) fn worked_out(name: &str, count: u32, template: Value, pointer: String) -> Self {
        let set = Self::made(name, count, template);
        Self { whole: set.made.clone(), made: None, pointer, ..set }
    }
}

/// The error says what to change in the object.
pub fn find(rules: &[SetRule], object: &Value) -> Result<Vec<Set>, String> {
    let mut sets: Vec<Set> = Vec::new();
    for rule in rules.iter().filter(|rule| passes(rule.when.as_ref(), object)) {
        for (index, (base, part)) in rule.parts(object).into_iter().enumerate() {
            if sets.len() == MOST_POD_SETS {
                return Err(format!("It has more than {MOST_POD_SETS} pod sets, which is the most for a Workload"));
            }
            let mut set = rule.read(object, &base, part)?;
            set.late |= index > 0 && rule.in_order_when.as_ref().is_some_and(|test| test.passes(object));
            if sets.iter().any(|earlier| earlier.name == set.name) {
                return Err(format!("Two of its pod sets are named {}", set.name));
            }
            sets.push(set);
        }
    }
    if sets.is_empty() { Err("It describes no pods".into()) } else { Ok(sets) }
}

fn passes(test: Option<&Predicate>, object: &Value) -> bool {
    test.is_none_or(|test| test.passes(object))
}

impl SetRule {
    pub(super) fn check(&self) -> Result<(), Fault> {
        require(self.at.is_none() || self.each.is_none(), "each", "cannot be set beside at")?;
        require(self.name.is_some() != self.name_from.is_some(), "name", "or nameFrom must be set, not both")?;
        require(self.name.as_deref().is_none_or(is_dns_label), "name", "must be up to 63 of a-z, 0-9 and '-'")?;
        require(self.each.is_none() || self.name.is_none(), "nameFrom", "must be set with each")?;
        require(self.each.is_some() || self.in_order_when.is_none(), "inOrderWhen", "needs each")?;
        require(self.each.is_none() || self.held_job.is_none(), "heldJob", "cannot be set beside each")?;
        require(self.held_job.as_deref().is_none_or(is_dns_label), "heldJob", "must be up to 63 of a-z, 0-9 and '-'")?;
        let Some(template) = &self.default_template else {
            return require(self.default_image_from.is_none(), "defaultImageFrom", "needs defaultTemplate");
        };
        require(self.each.is_none(), "defaultTemplate", "cannot be set beside each")?;
        let is_in_a_list = self.at.iter().chain([&self.template]).any(Pointer::may_enter_a_list);
        require(!is_in_a_list, "defaultTemplate", "cannot be written into a list")?;
        require(template["spec"]["containers"][0].is_object(), "defaultTemplate", "must have spec.containers")
    }

    /// The parts of the object that each make a pod set, and where they are.
    fn parts<'a>(&self, object: &'a Value) -> Vec<(String, &'a Value)> {
        match (&self.at, &self.each) {
            // Kubeflow takes the names of its roles in any letter case.
            (Some(at), _) => at.in_any_case(object).filter(|(_, part)| !part.is_null()).collect(),
            (_, Some(each)) => {
                let items = each.of(object).as_array().into_iter().flatten().take(MOST_POD_SETS + 1);
                items.enumerate().map(|(index, item)| (format!("{each}/{index}"), item)).collect()
            }
            (None, None) => vec![(String::new(), object)],
        }
    }

    fn read(&self, object: &Value, base: &str, part: &Value) -> Result<Set, String> {
        let named = |from: &Pointer| {
            let name = from.of(part).as_str().map(str::to_lowercase).filter(|name| is_dns_label(name));
            name.ok_or_else(|| format!("{base}{from} names a pod set, so it must be up to 63 letters, digits and '-'"))
        };
        let name = self.name_from.as_ref().map(named).transpose()?.or(self.name.clone()).unwrap_or_default();
        let is_empty = self.empty_when.as_ref().is_some_and(|test| test.passes(part));
        let count = self.count.iter().try_fold(u32::from(!is_empty), |count, factor| {
            let product = count.checked_mul(factor.read(base, part)?).filter(|all| i32::try_from(*all).is_ok());
            product.ok_or_else(|| format!("Its pod set {name} has more than {} pods", i32::MAX))
        })?;

        let (pointer, own) = (format!("{base}{}", self.template), self.template.of(part));
        let made = self.default_template.clone().filter(|_| own.is_null()).map(|mut template| {
            if let Some(image) = &self.default_image_from {
                template["spec"]["containers"][0]["image"] = image.of(object).clone();
            }
            template
        });
        let mut whole = made.as_ref().unwrap_or(own).clone();
        let containers = whole.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
        let containers = containers.ok_or_else(|| format!("{pointer} must be a pod template with containers"))?;
        let added = self.added_containers.iter().filter(|added| passes(added.when.as_ref(), object));
        let added: Vec<Value> = added.map(|added| added.read(object)).collect();
        containers.extend(added.clone());
        let rule = self.ranks.as_ref();
        let sub_groups = rule.and_then(|it| it.sub_group_count.as_ref()).map(|it| it.read(base, part)).transpose()?;
        Ok(Set {
            ranks: TopologyRequest {
                pod_index_label: rule.map(|rule| rule.index_label.clone()),
                sub_group_index_label: rule.and_then(|rule| rule.sub_group_label.clone()),
                sub_group_count: sub_groups.and_then(|count| count.try_into().ok()),
                ..TopologyRequest::default()
            },
            first_index: rule.and_then(|rule| rule.from_one_when.as_ref()).is_some_and(|it| it.passes(object)).into(),
            name,
            count,
            late: self.late || !passes(self.late_unless.as_ref(), part),
            has_final_jobs: self.jobs_final_when.as_ref().is_some_and(|all| all.iter().all(|it| it.passes(object))),
            held_job: self.held_job.clone(),
            template: Template::of(&whole),
            pointer,
            // The Workload of a part is that of the object above it.
            whole: object["metadata"]["ownerReferences"].is_array().then(|| made.as_ref().unwrap_or(own).clone()),
            made,
            added,
        })
    }
}

impl Factor {
    /// Where the bounds cross, the lower one wins.
    fn read(&self, base: &str, part: &Value) -> Result<u32, String> {
        let number = |field: Option<&Pointer>| match field.map(|field| (field, field.of(part))) {
            None | Some((_, Value::Null)) => Ok(None),
            Some((field, value)) => (value.as_u64().and_then(|number| u32::try_from(number).ok()).map(Some))
                .ok_or_else(|| format!("{base}{field} is {:.40}, and must be a count", value.to_string())),
        };
        let stated = number(Some(&self.field))?.or(self.default).unwrap_or(1);
        let (least, most) = (number(self.at_least.as_ref())?, number(self.at_most.as_ref())?);
        Ok(stated.min(most.unwrap_or(u32::MAX)).max(least.unwrap_or(0)))
    }
}
