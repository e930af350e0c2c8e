//! `muster status`: the cohort tree with bars for its quota, what the nodes can give, and who waits for it or holds it.

mod lists;
mod tree;

use std::time::{Duration, Instant};

use super::inspect::{self, Lookout, Printer, Source};
use super::process::{self, Result};
use super::terminal::{FAINT, Page, YELLOW, styled};
use crate::inspect::answers::Overview;
use crate::inspect::filter::Filter;
use crate::inspect::overview::overview;

const FORECAST: Duration = Duration::from_secs(1);
const HEADING: &str = "Filters, which look in all namespaces unless --namespace is given";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    printer: Printer,
    /// Only this ClusterQueue, Cohort or LocalQueue.
    #[arg(short, long, value_name = "NAME", help_heading = HEADING)]
    queue: Option<String>,
    /// Only this ResourceFlavor.
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    flavor: Option<String>,
    /// Only this resource, such as nvidia.com/gpu.
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    resource: Option<String>,
    /// Only what is on this node.
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    node: Option<String>,
    #[command(flatten)]
    source: Source,
}

pub fn run(Options { mut printer, queue, flavor, resource, node, source }: Options) -> Result {
    process::block_on(async {
        let (settings, session) = source.open().await?;
        let mut filter = Filter { namespace: String::new(), queue, flavor, resource, node };
        if !filter.is_narrow() || source.connection.namespace.is_some() {
            filter.namespace = source.scope(&session).into();
        }
        let mut lookout = Lookout::start(&source, &session, settings).await?;
        loop {
            let ((snapshot, inquirer), began) = (lookout.look().await, Instant::now());
            let view = snapshot.view(&[], FORECAST);
            let mut overview = overview(&view, &filter);
            filter.apply(&view, &mut overview)?;
            if let Some(inquirer) = inquirer {
                inquirer.improve_rows(&mut overview).await;
            }
            if !printer.print(&overview, |page| draw(page, &overview, &filter))? {
                return Ok(());
            }
            lookout.inspector.follow(inspect::pause_after(began)).await;
        }
    })
}

fn draw(page: &mut Page, overview: &Overview, filter: &Filter) {
    let (scope, is_narrow) = (&*filter.namespace, filter.is_narrow());
    page.warn_above_list(overview.outage.as_ref());
    tree::draw(page, &overview.tree, is_narrow);
    lists::supplies(page, &overview.supplies);
    if filter.node.is_none() {
        lists::waiting(page, &overview.waiting, scope, is_narrow);
    }
    lists::running(page, &overview.running, scope);
    let all: u32 = overview.tree.iter().map(|root| root.waiting + root.running).sum();
    if !scope.is_empty() && !is_narrow && all as usize > overview.waiting.len() + overview.running.len() {
        page.line(styled(FAINT, "There is more in other namespaces: -A lists all that you may see."));
    }
    lists::unqueued(page, &overview.unqueued, scope);
    if let Some(node) = filter.node.as_ref().filter(|_| overview.running.is_empty() && overview.unqueued.is_empty()) {
        page.line("");
        let is_chosen =
            !scope.is_empty() || [&filter.queue, &filter.flavor, &filter.resource].iter().any(|it| it.is_some());
        page.line(format!("No {}pod that you can see is on node {node}.", if is_chosen { "such " } else { "" }));
    }
    lists::moving(page, &overview.moves, scope);
    lists::preempted(page, &overview.preemptions, scope);
    lists::budgets(page, &overview.budgets);
    overview.notes.iter().for_each(|note| page.line(styled(YELLOW, format!("{note}."))));
}
