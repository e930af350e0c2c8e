//! Puts into words what each limit lacks.

use super::answers;
use crate::engine::explain::{Cap, Lack, Pool, Shortfall};
use crate::engine::reason::Obstacle;

pub fn shortfall(row: &Shortfall) -> answers::Shortfall {
    let (limit, message) = match &row.lack {
        Ok(lack) => describe(lack),
        Err(taint @ Obstacle::Taint(_)) => ("Taint", taint.to_string()),
        Err(mismatch @ Obstacle::Topology(_)) => ("Topology", mismatch.to_string()),
        Err(kept @ Obstacle::Kept(_)) => ("KeptFlavor", kept.to_string()),
        Err(budget @ Obstacle::Budget(_)) => ("Budget", budget.to_string()),
        Err(other) => ("NodeLabels", other.to_string()),
    };
    let lack = row.lack.as_ref().ok();
    answers::Shortfall {
        pod_set: row.pod_set.clone(),
        flavor: row.flavor.to_string(),
        limit: limit.into(),
        resource: lack.map(|lack| lack.resource.to_string()),
        short: lack.map(|lack| (lack.need - lack.free).spell(&lack.resource)),
        message,
    }
}

fn describe(lack: &Lack) -> (&'static str, String) {
    let resource = &lack.resource;
    let [need, free, short, most] =
        [lack.need, lack.free, lack.need - lack.free, lack.most].map(|it| it.spell(resource));
    let cause = |cap: &Cap| match (cap.borrowing_limit, &cap.pool) {
        (Some(limit), pool) => ("BorrowingLimit", format!("the borrowingLimit of {} on {pool}", limit.spell(resource))),
        (None, pool @ Pool::Queue(_)) => ("QueueQuota", format!("the quota of {pool}")),
        (None, pool) => ("CohortQuota", format!("the quota of {pool}")),
    };
    let (limits, causes): (Vec<&str>, Vec<String>) = lack.caps.iter().map(cause).unzip();
    let causes = causes.join(" and ");
    let message = match limits.is_empty() {
        true => format!("needs {need} {resource}, {short} short until stopping pods are gone"),
        false if lack.need > lack.most => {
            format!("needs {need} {resource}, and can never have more than {most} under {causes}")
        }
        false => format!("needs {need} {resource}, {free} free, {short} short under {causes}"),
    };
    (limits.first().unwrap_or(&"Draining"), message)
}
