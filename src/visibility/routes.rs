//! The answers, and what the API server reads to learn of them. Each is authenticated and authorised first.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, RawQuery, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use http::header::WARNING;
use http::{StatusCode, Uri};
use serde_json::{Value, json};

use super::access::{Access, User};
use super::front_proxy::{FrontProxy, Peer};
use super::waiting::{Place, Waiting};
use crate::api::Key;
use crate::cluster::Failure;
use crate::engine::units::Time;

const GROUP: &str = "visibility.kueue.x-k8s.io";
const VERSION: &str = "v1beta2";
const GROUP_VERSION: &str = "visibility.kueue.x-k8s.io/v1beta2";
const KIND: &str = "PendingWorkloadsSummary";
const SUBRESOURCE: &str = "pendingworkloads";
const USUAL_LIMIT: i64 = 1000;
const HIGHEST_LIMIT: i64 = 100_000;
const TIMEOUT: Duration = Duration::from_secs(30);
const WITHHELD: &str = r#"299 - "work in namespaces where you may not list Workloads is left out""#;

pub struct Shared {
    pub proxy: FrontProxy,
    pub access: Access,
    pub waiting: Waiting,
}

/// It is sent as a Status.
struct Refusal(StatusCode, String);

type Answer = Result<Response, Refusal>;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (code, reason) = (self.0.as_u16(), self.0.canonical_reason().unwrap_or_default().replace(' ', ""));
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": self.1,
        });
        (self.0, Json(status)).into_response()
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, format!("Muster cannot check your rights: {failure}"))
    }
}

pub fn all(shared: Arc<Shared>) -> Router {
    let root = format!("/apis/{GROUP_VERSION}");
    Router::new()
        .route(&format!("{root}/clusterqueues/{{name}}/{SUBRESOURCE}"), get(cluster_queue))
        .route(&format!("{root}/namespaces/{{namespace}}/localqueues/{{name}}/{SUBRESOURCE}"), get(local_queue))
        .method_not_allowed_fallback(async || Refusal(StatusCode::METHOD_NOT_ALLOWED, "this can only be read".into()))
        .fallback(get(discovery))
        .layer(middleware::from_fn_with_state(shared.clone(), authenticate))
        .with_state(shared)
}

async fn authenticate(State(shared): State<Arc<Shared>>, mut request: Request, next: Next) -> Answer {
    let user = request.extensions().get::<Peer>().and_then(|peer| shared.proxy.user(peer, request.headers()));
    let stranger = || Refusal(StatusCode::UNAUTHORIZED, "only the API server's front proxy is answered".into());
    request.extensions_mut().insert(user.ok_or_else(stranger)?);
    let late = |_| Refusal(StatusCode::SERVICE_UNAVAILABLE, "Muster is still reading the cluster".into());
    tokio::time::timeout(TIMEOUT, next.run(request)).await.map_err(late)
}

async fn authorise(shared: &Shared, user: &User, what: &str, attributes: Value) -> Result<(), Refusal> {
    let forbidden = || Refusal(StatusCode::FORBIDDEN, format!("user {:?} cannot get {what}", user.user));
    shared.access.allows(user, attributes).await?.then_some(()).ok_or_else(forbidden)
}

/// A queue with a namespace is a LocalQueue.
fn resource(queue: &Key) -> &'static str {
    if queue.namespace.is_empty() { "clusterqueues" } else { "localqueues" }
}

fn right(verb: &str, queue: &Key) -> Value {
    json!({"resourceAttributes": {
        "verb": verb, "group": GROUP, "version": VERSION, "resource": resource(queue), "subresource": SUBRESOURCE,
        "namespace": queue.namespace, "name": queue.name,
    }})
}

async fn line(shared: &Shared, user: &User, queue: Key) -> Result<Vec<Place>, Refusal> {
    let resource = resource(&queue);
    authorise(shared, user, &format!("{resource}/{SUBRESOURCE} of {queue}"), right("get", &queue)).await?;
    let now = Time(jiff::Timestamp::now().as_millisecond());
    let line = shared.waiting.look(|lines| match queue.namespace.is_empty() {
        true => lines.of_cluster_queue(&queue.name, now),
        false => lines.of_local_queue(&queue, now),
    });
    line.await.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("{resource} {:?} not found", queue.name)))
}

async fn cluster_queue(
    State(shared): State<Arc<Shared>>,
    Extension(user): Extension<User>,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
) -> Answer {
    let mut line = line(&shared, &user, Key::cluster(&name)).await?;
    // The roles that Kueue publishes for administrators and dashboards have this verb, and our tenants' roles lack it.
    if shared.access.allows(&user, right("list", &Key::cluster(&name))).await? {
        return page(&line, query);
    }
    let (all, namespaces) = (line.len(), line.iter().map(|place| place.waiter.key.namespace.clone()).collect());
    let readable = shared.access.readable(&user, namespaces).await?;
    line.retain(|place| readable.contains(&place.waiter.key.namespace));
    Ok(((line.len() < all).then_some([(WARNING, WITHHELD)]), page(&line, query)?).into_response())
}

async fn local_queue(
    State(shared): State<Arc<Shared>>,
    Extension(user): Extension<User>,
    Path((namespace, name)): Path<(String, String)>,
    RawQuery(query): RawQuery,
) -> Answer {
    // Without a namespace it would be taken for a ClusterQueue, whose line must be filtered.
    if namespace.is_empty() {
        return Err(Refusal(StatusCode::BAD_REQUEST, "the namespace is empty".into()));
    }
    page(&line(&shared, &user, Key::new(&namespace, &name)).await?, query)
}

fn page(line: &[Place], query: Option<String>) -> Answer {
    let number = |name: &str| {
        let mut pairs = form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes());
        let read = pairs.find(|(key, _)| key == name).map_or(Ok(0), |(_, value)| value.parse::<i64>());
        read.map_err(|_| Refusal(StatusCode::BAD_REQUEST, format!("{name} must be a whole number")))
    };
    let limit = Some(number("limit")?).filter(|limit| *limit != 0).unwrap_or(USUAL_LIMIT).clamp(0, HIGHEST_LIMIT);
    let shown = line.iter().skip(number("offset")?.try_into().unwrap_or(0)).take(limit as usize);
    let items = shown.map(|Place { waiter, in_cluster_queue, in_local_queue }| {
        let owners = waiter.owner.iter();
        let owners =
            owners.map(|it| json!({"apiVersion": it.api_version, "kind": it.kind, "name": it.name, "uid": it.uid}));
        json!({
            "metadata": {
                "name": waiter.key.name,
                "namespace": waiter.key.namespace,
                "creationTimestamp": waiter.created,
                "ownerReferences": Vec::from_iter(owners),
            },
            "priority": waiter.priority,
            "localQueueName": waiter.local_queue,
            "positionInClusterQueue": in_cluster_queue,
            "positionInLocalQueue": in_local_queue,
        })
    });
    let items = Vec::from_iter(items);
    Ok(Json(json!({"apiVersion": GROUP_VERSION, "kind": KIND, "metadata": {}, "items": items})).into_response())
}

async fn discovery(State(shared): State<Arc<Shared>>, Extension(user): Extension<User>, uri: Uri) -> Answer {
    let path = uri.path();
    authorise(&shared, &user, path, json!({"nonResourceAttributes": {"verb": "get", "path": path}})).await?;
    // Without its parent, the server would make one up that has null for its verbs, which some clients cannot read.
    let served = [("clusterqueues", "ClusterQueue", false), ("localqueues", "LocalQueue", true)].map(|(name, kind, namespaced)| {
        [(name.to_owned(), kind, &[][..]), (format!("{name}/{SUBRESOURCE}"), KIND, &["get"])].map(|(name, kind, verbs)| {
            json!({"name": name, "singularName": "", "namespaced": namespaced, "kind": kind, "verbs": verbs})
        })
    });
    let version = json!({"groupVersion": GROUP_VERSION, "version": VERSION});
    let document = match (path, path.trim_end_matches('/').strip_prefix("/apis/")) {
        (_, Some(GROUP)) => json!({
            "apiVersion": "v1", "kind": "APIGroup", "name": GROUP, "versions": [version], "preferredVersion": version,
        }),
        (_, Some(GROUP_VERSION)) => json!({
            "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": GROUP_VERSION,
            "resources": served.concat(),
        }),
        // The API server logs an error for as long as it finds none. Nothing here is written, so nothing needs a schema.
        ("/openapi/v2", _) => json!({"swagger": "2.0", "info": {"title": GROUP, "version": VERSION}, "paths": {}}),
        ("/openapi/v3", _) => json!({"paths": {}}),
        _ => return Err(Refusal(StatusCode::NOT_FOUND, format!("the visibility API has no {path}"))),
    };
    Ok(Json(document).into_response())
}
