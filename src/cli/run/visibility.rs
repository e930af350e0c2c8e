//! Starts the visibility API, on a thread and connections of its own: a long line must not delay the Lease or the webhook.

use std::net::{SocketAddr, TcpListener};

use axum_server::tls_rustls::RustlsConfig;
use tokio::task::JoinHandle;

use crate::cli::process::{self, Result};
use crate::cluster::Client;
use crate::cluster::permit::Permit;

pub fn start(client: Client, address: SocketAddr, tls: RustlsConfig) -> Result<JoinHandle<Result>> {
    let listener = TcpListener::bind(address);
    let listener =
        listener.map_err(|why| format!("cannot listen on {address}: {why}; choose another --visibility-address"))?;
    tracing::info!(%address, "serving the visibility API");
    let serve = async move { Ok(crate::visibility::serve(client.under(Permit::default())?, listener, tls).await?) };
    Ok(tokio::task::spawn_blocking(move || process::block_on(serve)))
}
