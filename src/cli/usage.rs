//! `muster usage`: the hours that work has used, summed up.

use std::collections::BTreeMap;

use clap::ValueEnum;
use serde_json::{Map, Value, json};

use super::kubectl::Connection;
use super::output;
use super::pages::list;
use super::process::{self, Result};
use super::record::{self, Filter, Format, Reading, as_text, rounded};
use super::terminal::{self, BOLD, Cell, styled};
use crate::api::history::{Outcome, RunRecord};
use crate::api::kueue::ClusterQueue;
use crate::api::{Body, Stamp, Workload};
use crate::cluster::decoded::Decoded;
use crate::engine::budget::{self, Calendar};
use crate::engine::units::{Hours, Time};
use crate::operator::Clock;
use crate::state::growth;
use crate::state::runs::evidence;

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("Only this namespace [default: all]")))]
pub struct Options {
    /// What to sum up by, beside the resource.
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "queue,flavor", ignore_case = true)]
    by: Vec<By>,
    /// Sums up by periods of this length, in UTC [default: monthly with --by period, and else none]
    #[arg(long, value_name = "LENGTH", ignore_case = true)]
    period: Option<Period>,
    /// Only these resources.
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    resource: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
enum By {
    Period,
    Queue,
    Namespace,
    LocalQueue,
    Flavor,
    #[value(skip)]
    Resource,
}

#[derive(Clone, Copy, ValueEnum)]
enum Period {
    #[value(alias = "day")]
    Daily,
    #[value(alias = "week")]
    Weekly,
    #[value(alias = "month")]
    Monthly,
    #[value(alias = "year")]
    Yearly,
}

#[derive(Default)]
struct Sum {
    runs: u64,
    total: Hours,
    borrowed: Hours,
    lost: Hours,
}

struct Sums<'a> {
    options: &'a Options,
    calendar: Calendar,
    /// By a value for each of `options.by`.
    rows: BTreeMap<Vec<String>, Sum>,
}

impl Sums<'_> {
    fn add(&mut self, RunRecord { namespace, local_queue, run, .. }: &RunRecord) {
        let (Options { by, resource, filter, .. }, span) = (self.options, run.span());
        let (mut from, end) = (
            filter.since.map_or(span.start, |it| it.max(span.start)),
            span.end.min(filter.until.unwrap_or(Time::NEVER)),
        );
        while from < end {
            let period = self.calendar.around(from);
            let part = from..period.end.min(end);
            for used in run.used.iter().filter(|it| {
                resource.is_empty() || resource.iter().any(|name| name.trim().eq_ignore_ascii_case(&it.resource))
            }) {
                let key = by.iter().map(|by| match by {
                    By::Period => Stamp::from(period.start).to_string().split('T').take(1).collect(),
                    By::Queue => run.cluster_queue.clone(),
                    By::Namespace => namespace.clone(),
                    By::LocalQueue => format!("{namespace}/{local_queue}"),
                    By::Flavor => used.flavor.clone(),
                    By::Resource => used.resource.clone(),
                });
                let (sum, share) = (self.rows.entry(key.collect()).or_default(), run.share(part.clone()));
                sum.runs += 1;
                sum.total = sum.total + used.total.share(share, 1.0);
                sum.borrowed = sum.borrowed + used.borrowed.share(share, 1.0);
                sum.lost = sum.lost + used.total.share(run.lost_share(part.clone()), 1.0);
            }
            from = part.end;
        }
    }

    /// The record is read first, so that a run which ends meanwhile is not counted twice.
    async fn gather(&mut self) -> Result<Reading> {
        let (Options { filter, connection, .. }, now) = (self.options, Clock::Wall.now());
        let client = connection.connect_and_warn().await?.client;
        let reading = record::read(&client, filter, |record| self.add(&record)).await?.ok_or(record::FORBIDDEN)?;
        let shares = borrowed_shares(&client).await?;
        let running = |workload: Decoded<Workload>| {
            let object =
                workload.into_object().ok().filter(|it| !it.body.status.is_finished() && !growth::is_growth(it));
            let Some((object, mut run)) = object.as_ref().and_then(|it| Some((it, evidence::estimate(it, now)?)))
            else {
                return;
            };
            run.outcome = Outcome::Running;
            let noted = evidence::progress(object).map(|noted| noted.used).unwrap_or_default();
            for used in &mut run.used {
                let slot = [&run.cluster_queue, &used.flavor, &used.resource].map(String::clone);
                let known = noted.iter().find(|it| (&it.flavor, &it.resource) == (&used.flavor, &used.resource));
                let since = used.total - known.map(|it| it.total).unwrap_or_default();
                used.borrowed = used.borrowed + since.share(shares.get(&slot).copied().unwrap_or(0.0), 1.0);
            }
            let record = evidence::record(object, run, None, Default::default());
            if filter.takes(&record) && !reading.seen.contains(&record.id()) && !evidence::is_noted_as_over(object) {
                self.add(&record);
            }
        };
        list(&client, Workload::KIND, filter.namespace.as_deref().unwrap_or_default(), running).await?;
        Ok(reading)
    }
}

/// How much of its usage each ClusterQueue borrows now, by flavor and resource. Only the leader knows the past of that.
async fn borrowed_shares(client: &kube::Client) -> Result<BTreeMap<[String; 3], f64>> {
    let mut shares = BTreeMap::new();
    let each = |queue: Decoded<ClusterQueue>| {
        let Ok(queue) = queue.into_object() else { return };
        for flavor in &queue.body.status.flavors_usage {
            for it in &flavor.resources {
                let [borrowed, total] = [&it.borrowed, &it.total]
                    .map(|it| it.as_ref().and_then(|it| it.limit().ok()).unwrap_or_default().as_units());
                let slot = [queue.meta.name.to_string(), flavor.name.clone(), it.name.clone()];
                shares.extend((borrowed > 0.0).then(|| (slot, borrowed / total.max(borrowed))));
            }
        }
    };
    list(client, ClusterQueue::KIND, "", each).await?;
    Ok(shares)
}

pub fn run(mut options: Options) -> Result {
    options.filter.check()?;
    options.filter.namespace = options.connection.namespace.clone().filter(|_| !options.connection.all_namespaces);
    let period = match options.period.or(options.by.contains(&By::Period).then_some(Period::Monthly)) {
        None => budget::Period::None,
        Some(Period::Daily) => budget::Period::Daily,
        Some(Period::Weekly) => budget::Period::Weekly,
        Some(Period::Monthly) => budget::Period::Monthly,
        Some(Period::Yearly) => budget::Period::Yearly,
    };
    let (mut by, is_dated) = (Vec::new(), options.period.is_some() && !options.by.contains(&By::Period));
    for key in is_dated.then_some(By::Period).into_iter().chain(options.by.iter().copied()).chain([By::Resource]) {
        by.extend((!by.contains(&key)).then_some(key));
    }
    options.by = by;
    let mut sums = Sums { options: &options, calendar: Calendar { period, origin: Time(0) }, rows: BTreeMap::new() };
    let reading = process::block_on(sums.gather())?;
    let (keys, names) =
        (Vec::from_iter(options.by.iter().map(<&str>::from)), ["runs", "hours", "borrowedHours", "lostHours"]);
    let figures = |it: &Sum| [it.total, it.borrowed, it.lost].map(|hours| rounded(hours.as_units()));
    output::print(match options.output {
        Format::Table => table(&keys, &sums.rows).into_bytes(),
        Format::Json => {
            let rows = sums.rows.iter().map(|(key, sum)| {
                let values =
                    key.iter().map(|it| json!(it)).chain([json!(sum.runs)]).chain(figures(sum).map(Value::from));
                Map::from_iter(keys.iter().chain(&names).map(|name| name.to_string()).zip(values))
            });
            output::json(&json!({"completeSince": reading.complete_since, "usage": Vec::from_iter(rows)}))?.into_bytes()
        }
        Format::Csv => {
            let rows = sums.rows.iter().map(|(key, sum)| {
                let texts = key
                    .iter()
                    .zip(&options.by)
                    .map(|(it, by)| if *by == By::Period { it.clone() } else { as_text(it) });
                texts.chain([sum.runs.to_string()]).chain(figures(sum).map(|it| it.to_string())).collect()
            });
            record::csv([keys.iter().chain(&names).map(|name| name.to_string()).collect()].into_iter().chain(rows))?
        }
    })?;
    reading.print_notes(&options.filter);
    Ok(())
}

fn table(keys: &[&str], sums: &BTreeMap<Vec<String>, Sum>) -> String {
    if sums.is_empty() {
        return "No such work has used any hours.\n".into();
    }
    let heading =
        keys.iter().chain(&["runs", "hours", "borrowed", "lost"]).map(|name| styled(BOLD, name.to_uppercase()));
    let rows = sums.iter().map(|(key, Sum { runs, total, borrowed, lost })| {
        let percent =
            |part: &Hours| format!("{:.0}%", 100.0 * part.as_units() / total.as_units().max(f64::MIN_POSITIVE));
        let hours = total.spell(&key.last().map_or("", String::as_str).into());
        key.iter().cloned().chain([runs.to_string(), hours, percent(borrowed), percent(lost)]).map(Cell::from).collect()
    });
    terminal::table([heading.collect()].into_iter().chain(rows).collect(), 2)
}
