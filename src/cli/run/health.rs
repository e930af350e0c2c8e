//! The HTTP routes that probes and Prometheus use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::sync::{Mutex, watch};

use super::watchdog::Watchdog;
use crate::metrics;
use crate::operator::Scraper;
use crate::operator::report::Survey;

#[derive(Clone, Default)]
pub struct Health {
    pub scraper: watch::Sender<Option<Scraper>>,
    pub stood_by: Arc<AtomicBool>,
    pub is_elected: bool,
    pub watchdog: Watchdog,
    /// Why nobody decides, as far as the election shows.
    pub vacancy: watch::Sender<Option<String>>,
    /// Scrapes go one at a time, since each takes memory by the number of series.
    scraping: Arc<Mutex<()>>,
}

impl Health {
    pub fn new(is_elected: bool) -> Self {
        Self { is_elected, vacancy: watch::Sender::new(Some("Muster is starting".into())), ..Self::default() }
    }

    pub fn stand_by(&self) {
        self.stood_by.store(true, Ordering::Relaxed);
    }

    /// The operator, while this replica leads and has read the cluster.
    pub fn leader(&self) -> Option<Scraper> {
        self.scraper.borrow().clone().filter(|scraper| !scraper.has_stopped())
    }

    /// Why no replica decides.
    pub fn outage(&self) -> Option<String> {
        match self.leader() {
            Some(_) => self.watchdog.is_stuck().then(|| "the leader is stuck".into()),
            None => self.vacancy.borrow().clone(),
        }
    }

    pub fn routes(&self) -> Router {
        Router::new()
            .route("/healthz", get(liveness))
            .route("/readyz", get(readiness))
            .route("/metrics", get(scrape))
            .with_state(self.clone())
    }
}

async fn liveness(State(health): State<Health>) -> impl IntoResponse {
    match health.watchdog.is_stuck() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "the operator has decided nothing for a whole lease\n"),
        false => (StatusCode::OK, "ok\n"),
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
    let survey = async {
        let turn = health.scraping.clone().lock_owned().await;
        Some((scraper?.survey(role).await?, turn))
    };
    // Those of the process are still served when the operator is stuck.
    let survey = tokio::select! {
        survey = survey => survey,
        () = health.watchdog.stuck() => None,
    };
    // This thread renews the Lease and serves the webhook.
    let page = tokio::task::spawn_blocking(move || {
        let (survey, _turn) = survey.unzip();
        metrics::render(survey.map(Survey::into_registry).as_ref())
    });
    page.await
        .map(|page| ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], page))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
