//! Budget: hours for a queue, a cohort or a LocalQueue, and the count of what is spent.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Conditions;
use super::keys::MUSTER_GROUP;
use super::kueue::ClusterQueue;
use super::quantity::Quantity;
use super::schema::{Column, CustomResource, DNS_LABEL, DNS_SUBDOMAIN};
use super::{Key, Stamp, kind};
use crate::engine::budget::{self, Calendar, Count};
use crate::engine::units::{Hours, Time};

pub const SPENT: &str = "Spent";
pub const VALID: &str = "Valid";
/// On a LocalQueue.
pub const HAS_HOURS: &str = "muster.dev/HasHours";

/// Counts the hours of quota that some work is charged, and limits them by period.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Budget {
    pub spec: BudgetSpec,
    #[serde(default)]
    pub status: BudgetStatus,
}

kind!(Budget, MUSTER_GROUP, "v1alpha1", "budgets");

impl CustomResource for Budget {
    const SHORT_NAMES: &[&str] = &["bg"];
    const COLUMNS: &[Column] = &[
        Column::text("Kind", ".spec.subject.kind"),
        Column::text("Subject", ".spec.subject.name"),
        Column::text("Period", ".spec.period"),
        Column::text("When Spent", ".spec.whenSpent"),
        Column::text("Spent", ".status.conditions[?(@.type=='Spent')].status"),
        Column::text("Valid", ".status.conditions[?(@.type=='Valid')].status"),
        Column::text("Balance", ".status.balance"),
    ];
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetSpec {
    pub subject: Subject,
    /// Without any, it only counts.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub limits: Vec<Limit>,
    #[serde(default)]
    pub period: Period,
    #[serde(default)]
    pub when_spent: WhenSpent,
    /// The time limit of work that starts without one, such as 90m, 24h or 7d.
    #[schemars(length(max = 32), regex(pattern = r"^([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?$"))]
    pub default_time_limit: Option<String>,
}

/// Whose work it counts.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-rules" = [
    ["self == oldSelf", "the subject cannot be changed, since the hours that are counted are its own"],
    ["has(self.__namespace__) == (self.kind == 'LocalQueue')", "a LocalQueue needs a namespace, and no other kind has one"],
]))]
pub struct Subject {
    pub kind: SubjectKind,
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::Display)]
pub enum SubjectKind {
    ClusterQueue,
    Cohort,
    LocalQueue,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Limit {
    #[schemars(length(min = 1, max = 317))]
    pub resource: String,
    /// Absent means all flavors together.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub flavor: Option<String>,
    /// A quantity of the resource, times hours. For memory, 100Gi is 100Gi for one hour.
    pub hours: Quantity,
}

/// When the count begins anew, by UTC. A week begins on Monday.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "None"))]
pub enum Period {
    #[default]
    None,
    Daily,
    Weekly,
    Monthly,
    Yearly,
}

/// Hold starts nothing new, and Drain also evicts. Under Scavenge, work runs on idle quota until any other wants that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[schemars(extend("x-default" = "Hold"))]
pub enum WhenSpent {
    #[default]
    Hold,
    Drain,
    Scavenge,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetStatus {
    pub conditions: Conditions,
    /// What is spent of each limit, for people.
    pub balance: Option<String>,
    pub period_start: Option<Stamp>,
    /// The next refill.
    pub period_end: Option<Stamp>,
    /// Every hour before this instant is counted here, and none after it.
    pub counted_until: Option<String>,
    /// For each flavor and resource that was used in this period.
    pub spent: Vec<Spent>,
    /// Earlier periods, the oldest first.
    pub past: Vec<PastPeriod>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spent {
    pub resource: String,
    pub flavor: String,
    pub hours: Quantity,
    /// What is too fine for hours, in thousandths of a unit times milliseconds.
    #[serde(default)]
    pub remainder: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastPeriod {
    pub period_start: Stamp,
    pub spent: Vec<Spent>,
}

impl Subject {
    pub fn key(&self) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or_default(), &self.name)
    }
}

impl BudgetSpec {
    /// `behind` gives the ClusterQueue of a LocalQueue.
    pub fn to_engine<'a>(&self, behind: impl FnOnce(&Key) -> Option<&'a str>) -> Result<budget::BudgetSpec, String> {
        let (key, name) = (self.subject.key(), self.subject.name.as_str());
        let subject = match (self.subject.kind, self.subject.namespace.is_some()) {
            (SubjectKind::ClusterQueue, false) => budget::Subject::Queue(name.into()),
            (SubjectKind::Cohort, false) => budget::Subject::Cohort(name.into()),
            (SubjectKind::LocalQueue, true) => {
                budget::Subject::LocalQueue(key.to_string().as_str().into(), behind(&key).map(Into::into))
            }
            _ => return Err("spec.subject: a LocalQueue needs a namespace, and no other kind has one".into()),
        };
        let period = match self.period {
            Period::None => budget::Period::None,
            Period::Daily => budget::Period::Daily,
            Period::Weekly => budget::Period::Weekly,
            Period::Monthly => budget::Period::Monthly,
            Period::Yearly => budget::Period::Yearly,
        };
        Ok(budget::BudgetSpec {
            subject,
            limits: self.limits()?,
            calendar: Calendar { period, origin: Time(0) },
            when_spent: match self.when_spent {
                WhenSpent::Hold => budget::WhenSpent::Hold,
                WhenSpent::Drain => budget::WhenSpent::Drain,
                WhenSpent::Scavenge => budget::WhenSpent::Scavenge,
            },
            default_limit: self.default_time_limit.as_deref().map(time_limit).transpose()?,
        })
    }

    pub fn limits(&self) -> Result<Vec<budget::Limit>, String> {
        let each = self.limits.iter().enumerate().map(|(at, Limit { resource, flavor, hours })| {
            let hours = hours.request().map_err(|fault| format!("spec.limits[{at}].hours: {fault}"))?;
            let (resource, flavor) = (resource.as_str().into(), flavor.as_deref().map(Into::into));
            Ok(budget::Limit { resource, flavor, hours: Hours::join(hours, 0) })
        });
        each.collect()
    }
}

/// Whether a limit counts anything of a queue's.
pub fn has_quota(queue: &ClusterQueue, limit: &budget::Limit) -> bool {
    let mut offers = queue.spec.flavors();
    offers
        .any(|it| it.resources.iter().any(|quota| limit.covers(&it.name.as_str().into(), &quota.name.as_str().into())))
}

fn time_limit(text: &str) -> Result<Duration, String> {
    let span = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok();
    let seconds = span.and_then(|span| i32::try_from(span.as_secs()).ok()).filter(|seconds| *seconds > 0);
    let fault =
        || format!("spec.defaultTimeLimit is {text:?}, and must be between 1s and 68 years, such as 90m or 24h");
    seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into())).ok_or_else(fault)
}

pub fn to_engine(stored: &[Spent]) -> budget::Spent {
    let each = stored.iter().map(|it| {
        let hours = Hours::join(it.hours.limit().unwrap_or_default(), it.remainder);
        ((it.flavor.as_str().into(), it.resource.as_str().into()), hours)
    });
    each.collect()
}

fn stored(spent: &budget::Spent) -> Vec<Spent> {
    let each = spent.iter().map(|((flavor, resource), hours)| {
        let (hours, remainder) = hours.parts();
        let (resource, flavor, hours) = (resource.to_string(), flavor.to_string(), Quantity::of(resource, hours));
        Spent { resource, flavor, hours, remainder }
    });
    each.collect()
}

impl BudgetStatus {
    pub fn counted_until(&self) -> Option<Time> {
        Some(Time(self.counted_until.as_ref()?.parse::<Timestamp>().ok()?.as_millisecond()))
    }

    /// One that has never counted does so from its creation.
    pub fn count(&self, created: Stamp) -> Count {
        let past = self.past.iter().map(|period| (period.period_start, &period.spent));
        let periods = past.chain(self.period_start.map(|start| (start, &self.spent)));
        Count {
            until: self.counted_until().unwrap_or(created.time()),
            periods: periods.map(|(start, spent)| (start.time(), to_engine(spent))).collect(),
        }
    }

    pub fn store(&mut self, mut count: Count, period: std::ops::Range<Time>) {
        self.period_end = (period.end != Time::NEVER).then(|| period.end.into());
        let start = count.open(period, count.until).0;
        (self.period_start, self.spent) =
            (Some(start.into()), stored(&count.periods.remove(&start).unwrap_or_default()));
        let past =
            count.periods.iter().map(|(start, it)| PastPeriod { period_start: (*start).into(), spent: stored(it) });
        self.past = past.collect();
        self.counted_until = Timestamp::from_millisecond(count.until.0).ok().map(|at| at.to_string());
    }
}
