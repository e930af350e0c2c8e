//! The HTTP routes that probes and Prometheus use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use futures::future::OptionFuture;
use tokio::sync::watch;

use crate::metrics;
use crate::operator::Scraper;

#[derive(Clone, Default)]
pub struct Health {
    pub scraper: watch::Sender<Option<Scraper>>,
    pub stood_by: Arc<AtomicBool>,
    pub is_elected: bool,
}

impl Health {
    pub fn stand_by(&self) {
        self.stood_by.store(true, Ordering::Relaxed);
    }

    pub fn routes(&self) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(scrape))
            .with_state(self.clone())
    }
}

/// Readiness routes the webhook's traffic, so a standby has it, and a change of role never takes it away.
async fn readiness(State(health): State<Health>) -> impl IntoResponse {
    match health.stood_by.load(Ordering::Relaxed) || health.scraper.borrow().is_some() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "still reading the cluster\n"),
    }
}

async fn scrape(State(health): State<Health>) -> impl IntoResponse {
    let scraper = health.scraper.borrow().clone();
    // Kueue's `replica_role` label, for the replica that decides.
    let role = if health.is_elected { "leader" } else { "standalone" };
    let of_queues = OptionFuture::from(scraper.as_ref().map(|scraper| scraper.metrics(role))).await.flatten();
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(of_queues.as_ref()))
}
