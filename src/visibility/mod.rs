//! Kueue's visibility API, which tells the place of each Workload that waits. The API server passes requests on to it.
//!
//! `front_proxy` believes that server alone about who asks, `access` asks it what they may see, `waiting` follows the
//! lines with watches of its own, and `routes` answers. It shares nothing with the operator, so a standby answers as
//! the leader does, and no answer delays a decision.

mod access;
mod front_proxy;
mod routes;
mod waiting;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use axum_server::tls_rustls::RustlsConfig;

use crate::cluster::Client;
use access::Access;
use front_proxy::FrontProxy;
use routes::Shared;
use waiting::Waiting;

/// The name of its APIService.
pub const API_SERVICE: &str = "v1beta2.visibility.kueue.x-k8s.io";

/// `tls` has the certificate to serve.
pub async fn serve(client: Client, listener: TcpListener, tls: RustlsConfig) -> io::Result<()> {
    let proxy = FrontProxy::new(tls);
    let shared =
        Arc::new(Shared { proxy: proxy.clone(), access: Access::new(client.clone()), waiting: Waiting::new() });
    listener.set_nonblocking(true)?;
    let server = axum_server::from_tcp(listener)?.acceptor(proxy.clone());
    tokio::select! {
        served = server.serve(routes::all(shared.clone()).into_make_service()) => served,
        () = proxy.follow(&client) => Ok(()),
        () = shared.waiting.follow(&client) => Ok(()),
    }
}
