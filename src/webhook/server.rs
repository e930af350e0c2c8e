//! The webhook's TLS server.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsAcceptor;
use strum::VariantArray;
use tokio::net::TcpListener;

use super::certificate::{Certificate, CertificateSource};
use super::hook::Hook;
use super::review::{Answerer, Review, Reviewer};
use crate::cluster::Client;
use crate::metrics::PROCESS;
use crate::settings::Settings;

/// The API server takes objects of up to 3 MiB, and an update carries two.
const LARGEST_REVIEW: usize = 7 << 20;

/// Connections queue up from the moment that this exists.
pub struct Server {
    listener: TcpListener,
    certificate: Certificate,
    reviewer: Reviewer,
}

impl Server {
    pub async fn bind(
        client: Client,
        settings: Settings,
        address: SocketAddr,
        source: CertificateSource,
        answerer: Answerer,
    ) -> Result<Self, String> {
        let certificate = Certificate::obtain(client.clone(), source).await?;
        let mut reviewer = Reviewer::new(client, settings).await?;
        reviewer.answerer = Some(answerer);
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.map_err(|why| format!("cannot listen on {address}: {why}; choose another --webhook-address"))?;
        tracing::info!(%address, exempt = reviewer.muster, "serving the webhook");
        Ok(Self { listener, certificate, reviewer })
    }

    /// The certificate, which follows renewals.
    pub fn tls(&self) -> axum_server::tls_rustls::RustlsConfig {
        self.certificate.tls.clone()
    }

    pub async fn serve(self) -> io::Result<()> {
        let acceptor = RustlsAcceptor::new(self.certificate.tls.clone()).acceptor(NoDelayAcceptor::new());
        let server = axum_server::from_tcp(self.listener.into_std()?)?.acceptor(acceptor);
        let reviewer = Arc::new(self.reviewer);
        tokio::select! {
            served = server.serve(routes(reviewer.clone()).into_make_service()) => served,
            () = reviewer.terminating.follow(&reviewer.client) => Ok(()),
            () = self.certificate.follow_renewals() => Ok(()),
        }
    }
}

/// The routes without a server, and the watch that must run beside them.
pub async fn in_process(client: Client, settings: Settings) -> Result<(Router, impl Future<Output = ()>), String> {
    let reviewer = Arc::new(Reviewer::new(client, settings).await?);
    Ok((routes(reviewer.clone()), async move { reviewer.terminating.follow(&reviewer.client).await }))
}

fn routes(reviewer: Arc<Reviewer>) -> Router {
    let routes = Hook::VARIANTS.iter().fold(Router::new(), |routes, &hook| {
        let answer = async move |State(reviewer): State<Arc<Reviewer>>, Json(review): Json<Review>| {
            if !review.is_well_formed() {
                return Err((StatusCode::BAD_REQUEST, "this is not a review of a Kubernetes object\n"));
            }
            let answer = reviewer.answer(hook, review).await;
            let result = if answer["response"]["allowed"] == true { "allowed" } else { "refused" };
            PROCESS.reviews.get_or_create(&[("hook", hook.into()), ("result", result)]).inc();
            Ok(Json(answer))
        };
        routes.route(&hook.path(), post(answer))
    });
    routes.layer(DefaultBodyLimit::max(LARGEST_REVIEW)).with_state(reviewer)
}
