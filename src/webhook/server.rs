//! The webhook's TLS server and its certificate.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use tokio::net::TcpListener;

use super::Hook;
use super::review::{Review, Reviewer};
use crate::cluster::client::{Client, Failure};

/// The API server takes objects of up to 3 MiB, and an update carries two.
const LARGEST_REVIEW: usize = 7 << 20;
const RELOAD_INTERVAL: Duration = Duration::from_secs(60);
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot load {CERTIFICATE} and {KEY} from {0}: {1}; check --webhook-cert-dir")]
    Certificate(PathBuf, io::Error),
    #[error("cannot learn Muster's own user name from a SelfSubjectReview: {0}")]
    User(Failure),
    #[error("cannot listen on {0}: {1}; choose another --webhook-address")]
    Listen(SocketAddr, io::Error),
}

/// Connections queue up from the moment that this exists.
pub struct Server {
    listener: TcpListener,
    tls: RustlsConfig,
    directory: PathBuf,
    reviewer: Reviewer,
}

impl Server {
    pub async fn bind(client: Client, address: SocketAddr, directory: &Path) -> Result<Self, StartError> {
        let tls = RustlsConfig::from_pem_file(directory.join(CERTIFICATE), directory.join(KEY)).await;
        let tls = tls.map_err(|error| StartError::Certificate(directory.into(), error))?;
        let muster = client.user_name().await.map_err(StartError::User)?;
        let listener = TcpListener::bind(address).await.map_err(|error| StartError::Listen(address, error))?;
        tracing::info!(%address, exempt = muster, "serving the webhook");
        Ok(Self { listener, tls, directory: directory.into(), reviewer: Reviewer { client, muster } })
    }

    pub async fn serve(self) -> io::Result<()> {
        let acceptor = RustlsAcceptor::new(self.tls.clone()).acceptor(NoDelayAcceptor::new());
        let server = axum_server::from_tcp(self.listener.into_std()?)?.acceptor(acceptor);
        tokio::select! {
            served = server.serve(routes(self.reviewer).into_make_service()) => served,
            () = follow_renewals(&self.tls, &self.directory) => Ok(()),
        }
    }
}

fn routes(reviewer: Reviewer) -> Router {
    let routes = Hook::ALL.into_iter().fold(Router::new(), |routes, hook| {
        let answer = async move |State(reviewer): State<Arc<Reviewer>>, Json(review): Json<Review>| {
            if !review.is_well_formed() {
                return Err((StatusCode::BAD_REQUEST, "this is not a review of a Kubernetes object\n"));
            }
            Ok(Json(reviewer.answer(hook, review).await))
        };
        routes.route(hook.path(), post(answer))
    });
    routes.layer(DefaultBodyLimit::max(LARGEST_REVIEW)).with_state(Arc::new(reviewer))
}

/// An expired certificate would stop all queued work, and whoever renews it does not restart Muster.
async fn follow_renewals(tls: &RustlsConfig, directory: &Path) {
    loop {
        tokio::time::sleep(RELOAD_INTERVAL).await;
        if let Err(error) = tls.reload_from_pem_file(directory.join(CERTIFICATE), directory.join(KEY)).await {
            tracing::warn!(%error, "cannot reload the webhook's certificate; keeping the old one");
        }
    }
}
