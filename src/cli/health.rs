//! The HTTP routes that probes use.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::sync::watch;

/// `/healthz` answers while the process runs, and `/readyz` once the operator has read the cluster.
pub fn routes(ready: watch::Receiver<bool>) -> Router {
    let readiness = move || {
        let answer = match *ready.borrow() {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "still reading the cluster\n"),
        };
        std::future::ready(answer)
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness))
}
