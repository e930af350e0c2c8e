//! Holds the statuses of ClusterQueues and LocalQueues against the ledger.

use anyhow::{Context, Result};
use muster_e2e::{Client, View, kinds, quantity::millis};

use crate::{api::NAMESPACE, ledger::Ledger};

/// What is wrong with the first status that is wrong.
pub fn fault(client: &Client, ledger: &Ledger) -> Result<Option<String>> {
    for kind in [kinds::CLUSTER_QUEUE, kinds::LOCAL_QUEUE] {
        for queue in client.of(kind, NAMESPACE).list("")? {
            // The others are a scenario's own.
            let Some(index) = queue.name().strip_prefix('q') else { continue };
            let totals = index.parse::<usize>().ok().and_then(|index| ledger.queues.get(index));
            let totals = totals.with_context(|| format!("nobody created the queue {}", queue.name()))?;
            let count = |field: &str| i128::from(queue.number(&format!("/status/{field}")));
            let cpus = |field: &str| millis(queue.at(&format!("/status/{field}/0/resources/0/total"))) / 1000;
            let fields = [
                ("Active", queue.shows("Active=True").into(), 1),
                ("pendingWorkloads", count("pendingWorkloads"), totals.waiting),
                ("reservingWorkloads", count("reservingWorkloads"), totals.holding),
                ("admittedWorkloads", count("admittedWorkloads"), totals.running),
                ("flavorsReservation", cpus("flavorsReservation"), totals.cpus),
                ("flavorsUsage", cpus("flavorsUsage"), totals.cpus),
            ];
            if let Some((field, shown, right)) = fields.into_iter().find(|(_, shown, right)| *shown != *right as i128) {
                return Ok(Some(format!("{} {} shows {field} as {shown}, not {right}", kind.name, queue.name())));
            }
        }
    }
    Ok(None)
}
