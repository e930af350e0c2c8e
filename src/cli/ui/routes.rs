//! What the page is served: its own files, and data in pieces of bounded size.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use ordered_float::OrderedFloat;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::history::{History, Points};
use super::tiles::{self, Choice};
use crate::inspect::answers::{Node, Overview, Quota, Work};
use crate::inspect::detail::explain_row;
use crate::inspect::map::Map;
use crate::inspect::view::View;
use crate::operator::Clock;

const PAGE: usize = 25;
const MOST_OTHERS: usize = 12;
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/tree.js", SCRIPT, include_str!("page/tree.js")),
    ("/chart.js", SCRIPT, include_str!("page/chart.js")),
    ("/work.js", SCRIPT, include_str!("page/work.js")),
    ("/map.js", SCRIPT, include_str!("page/map.js")),
    ("/budgets.js", SCRIPT, include_str!("page/budgets.js")),
];
/// With trusted types required and none allowed, no string can become markup even by a mistake in the page.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// All that the page is told.
pub struct Board {
    pub view: View,
    pub overview: Overview,
    pub maps: Vec<Map>,
    pub history: History,
    pub server: String,
    /// The namespace whose work is listed, or the empty one for all.
    pub scope: String,
}

pub type Shared = Arc<Mutex<Board>>;

/// All is below `/<token>/`, which the page's own addresses are relative to.
pub(super) fn all(board: Shared, token: String) -> Router {
    let data =
        Router::new().route("/{token}/data/board", get(overview)).route("/{token}/data/explanation", get(explanation));
    let serve = |router: Router<Shared>, (path, format, text): (&str, &'static str, &'static str)| {
        router.route(&format!("/{{token}}{path}"), get(move || async move { ([(CONTENT_TYPE, format)], text) }))
    };
    FILES.into_iter().fold(data, serve).layer(middleware::from_fn_with_state(token, guard)).with_state(board)
}

/// Every user of this machine can reach the port, and only the one who started it knows the token.
///
/// Any site can point a name of its own at 127.0.0.1, and only the Host header gives that away.
/// The port is not compared, since a tunnel may change it.
async fn guard(State(token): State<String>, request: Request, next: Next) -> Response {
    let given = request.uri().path().trim_start_matches('/').split_once('/');
    let has_token = given.is_some_and(|(given, _)| given.as_bytes().ct_eq(token.as_bytes()).into());
    let hosts: Vec<&HeaderValue> = request.headers().get_all(HOST).iter().collect();
    let is_local = |host: &HeaderValue| {
        let host = Authority::try_from(host.as_bytes()).ok().filter(|host| !host.as_str().contains('@'));
        host.is_some_and(|host| {
            ["127.0.0.1", "localhost", "[::1]"].iter().any(|it| host.host().eq_ignore_ascii_case(it))
        })
    };
    let mut response = match hosts[..] {
        [host] if is_local(host) && has_token => next.run(request).await,
        [host] if is_local(host) => {
            (StatusCode::FORBIDDEN, "Open the whole address that muster ui printed.\n").into_response()
        }
        _ => (StatusCode::FORBIDDEN, "This page answers only to 127.0.0.1 and localhost.\n").into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// The first value of a parameter, or the empty one.
fn parameter(uri: &Uri, name: &str) -> String {
    let mut all = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    all.find(|(key, _)| key == name).unwrap_or_default().1.into()
}

fn words_of(text: &str) -> Vec<String> {
    text.split_whitespace().take(16).map(str::to_lowercase).collect()
}

fn flatten(tree: &[Node]) -> Vec<&Node> {
    tree.iter().flat_map(|node| std::iter::once(node).chain(flatten(&node.children))).collect()
}

/// The usage of each queue at or below a node.
fn series<'a>(history: &'a History, node: &'a Node, quota: &Quota) -> Vec<(&'a str, &'a Points)> {
    let queues = flatten(std::slice::from_ref(node)).into_iter().filter(|it| it.kind != "Cohort");
    queues.filter_map(|it| Some((&*it.name, history.of(it, &quota.flavor, &quota.resource)?))).collect()
}

async fn overview(State(board): State<Shared>, uri: Uri) -> Json<Value> {
    let Board { overview, maps, history, server, scope, .. } = &*board.lock().unwrap();
    let [node, filter, page, shown] = ["node", "filter", "page", "quota"].map(|name| parameter(&uri, name));
    let chosen = flatten(&overview.tree).into_iter().find(|it| format!("{}/{}", it.kind, it.name) == node);
    let below = chosen.map(|node| flatten(std::slice::from_ref(node)));
    let words = words_of(&filter);
    let is_wanted = |work: &&Work| {
        let is_in = |node: &&Node| match node.kind {
            "ClusterQueue" => work.cluster_queue.as_ref() == Some(&node.name),
            "LocalQueue" => {
                node.name.split_once('/') == Some((&work.namespace, work.local_queue.as_deref().unwrap_or("")))
            }
            _ => false,
        };
        let fields = [&work.namespace, &work.name, work.cluster_queue.as_deref().unwrap_or(""), &work.reason];
        let mentions = |word: &String| fields.iter().any(|field: &&str| field.to_lowercase().contains(word));
        below.as_ref().is_none_or(|below| below.iter().any(is_in)) && words.iter().all(mentions)
    };
    let waiting: Vec<&Work> = overview.waiting.iter().filter(is_wanted).collect();
    let gangs: Vec<&Work> = overview.gangs.iter().filter(is_wanted).collect();
    let page = page.parse().unwrap_or(0).min(waiting.len().saturating_sub(1) / PAGE);

    let charted = chosen.or(overview.tree.first());
    let quota = charted.and_then(|node| {
        let asked = node.quotas.iter().find(|it| format!("{}/{}", it.flavor, it.resource) == shown);
        let fullness = |used: f64, nominal: Option<f64>| used / nominal.unwrap_or(used).max(0.001);
        // That which most queues share, and then the fullest.
        let weight = |it: &Quota| (series(history, node, it).len(), fullness(it.used, it.nominal));
        let weighed = node.quotas.iter().rev().map(|it| (weight(it), it));
        asked.or_else(|| weighed.max_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(_, it)| it))
    });
    let chart = charted.zip(quota).map(|(node, quota)| {
        let series =
            series(history, node, quota).into_iter().map(|(name, points)| json!({"name": name, "points": points}));
        json!({"name": node.name, "quotas": node.quotas, "quota": quota, "series": series.collect::<Value>()})
    });
    let [flavor, find, sheet, tile] = ["flavor", "find", "sheet", "tile"].map(|name| parameter(&uri, name));
    let map = tiles::draw(maps, &Choice { flavor, words: words_of(&find), page: sheet.parse().unwrap_or(0), tile });
    let mut limits =
        Vec::from_iter(overview.budgets.iter().flat_map(|budget| budget.limits.iter().map(move |it| (budget, it))));
    limits.sort_by_key(|(_, it)| Reverse(OrderedFloat(it.spent / it.hours)));
    let burns = limits.iter().take(PAGE).map(|(it, limit)| {
        json!({"name": it.name, "subject": it.subject, "whenSpent": it.when_spent, "start": it.period_start, "created": it.created, "fault": it.fault, "refill": it.refill, "limit": limit})
    });
    Json(json!({
        "now": Clock::Wall.now().0,
        "server": server,
        "scope": scope,
        "notes": overview.notes,
        "tree": overview.tree,
        "chart": chart,
        "map": map,
        "budgets": {"total": limits.len(), "rows": Value::from_iter(burns)},
        "waiting": {"total": waiting.len(), "page": page, "size": PAGE, "rows": waiting.chunks(PAGE).nth(page).unwrap_or(&[])},
        "gangs": {"total": gangs.len(), "rows": &gangs[..gangs.len().min(MOST_OTHERS)]},
        "preemptions": &overview.preemptions[..overview.preemptions.len().min(MOST_OTHERS)],
    }))
}

async fn explanation(State(board): State<Shared>, uri: Uri) -> Response {
    let [namespace, workload, name] = ["namespace", "workload", "name"].map(|name| parameter(&uri, name));
    let (board, workload) = (&mut *board.lock().unwrap(), Some(&*workload).filter(|name| !name.is_empty()));
    let is_in_scope = board.scope.is_empty() || board.scope == namespace;
    let answer = is_in_scope.then(|| explain_row(&mut board.view, &namespace, workload, &name)).flatten();
    // Work that has gone is no error.
    Json(answer.map(|mut answer| {
        let totals = [answer.holders.len(), answer.victims.len()];
        answer.holders.truncate(MOST_OTHERS);
        answer.victims.truncate(MOST_OTHERS);
        json!({"explanation": answer, "isItemised": answer.is_itemised, "holders": totals[0], "victims": totals[1]})
    }))
    .into_response()
}
