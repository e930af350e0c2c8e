//! What the page is served: its own files, and data in pieces of bounded size.

use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::board::{self, Address, Look};
use super::history::History;
use crate::inspect::detail::explain_row;
use crate::inspect::inquiry::Inquirer;

const MOST_OTHERS: usize = 12;
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/tree.js", SCRIPT, include_str!("page/tree.js")),
    ("/chart.js", SCRIPT, include_str!("page/chart.js")),
    ("/work.js", SCRIPT, include_str!("page/work.js")),
    ("/explanation.js", SCRIPT, include_str!("page/explanation.js")),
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
    pub look: Look,
    pub inquirer: Option<Arc<Inquirer>>,
    /// Why the API server does not answer.
    pub lost: Option<String>,
    /// The words with which this command was started.
    pub program: &'static str,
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

fn address(uri: &Uri) -> Address {
    Address(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
}

async fn overview(State(board): State<Shared>, uri: Uri) -> Json<Value> {
    let Board { look, history, server, scope, lost, program, .. } = &*board.lock().unwrap();
    let mut drawn = board::draw(look, history, &address(&uri));
    (drawn["server"], drawn["scope"], drawn["lost"], drawn["program"]) =
        (json!(server), json!(scope), json!(lost), json!(program));
    Json(drawn)
}

/// Work that has gone is no error.
async fn explanation(State(board): State<Shared>, uri: Uri) -> Json<Value> {
    let address = address(&uri);
    let (namespace, name) = address.get("work").split_once('/').unwrap_or_default();
    let (mut answers, inquirer) = {
        let Board { look, scope, inquirer, .. } = &mut *board.lock().unwrap();
        look.view.reader.most_holders = Some(MOST_OTHERS);
        let (is_in_scope, workload) =
            (scope.is_empty() || scope == namespace, Some(name).filter(|name| !name.contains('/')));
        (
            Vec::from_iter(is_in_scope.then(|| explain_row(&mut look.view, namespace, workload, name)).flatten()),
            inquirer.clone(),
        )
    };
    if let Some(inquirer) = inquirer {
        inquirer.improve(&mut answers).await;
    }
    Json(json!(answers.pop().map(|mut answer| {
        let victims = answer.victims.len();
        answer.keep_holders(MOST_OTHERS);
        answer.victims.truncate(MOST_OTHERS);
        json!({"explanation": answer, "victims": victims})
    })))
}
