//! Connections to the API server that fall silent when their permit lapses.
//!
//! A process can be frozen between deciding on a write and sending it, so the permit is asked at the socket.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connect, Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::retry::RetryPolicy;
use kube::client::{Body, ConfigExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tower::retry::RetryLayer;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::config::Config;
use super::permit::Permit;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A watch sends nothing, so only these probes show that its server has vanished.
const KEEPALIVE: Duration = Duration::from_secs(10);

/// Only a command that reads may `retry`: a write that is sent again minutes later would act on a decision that no longer holds.
pub fn client(config: &Config, permit: Permit, retry: Option<RetryPolicy>) -> kube::Result<kube::Client> {
    let client = connect(config, permit, retry)?;
    Ok(config.request_timeout.into_iter().fold(client, impatient))
}

/// Gives up on a request that is not answered in full by then, or on a watch that has not begun.
fn impatient(client: kube::Client, limit: Duration) -> kube::Client {
    let namespace = client.default_namespace().to_owned();
    let send = move |request: http::Request<Body>| {
        let client = client.clone();
        let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let exchange = async move {
            let (head, body) = client.send(request).await?.into_parts();
            let body = if is_watch { body } else { body.collect_bytes().await?.into() };
            Ok::<_, BoxError>(http::Response::from_parts(head, body))
        };
        async move {
            let answer = tokio::time::timeout(limit, exchange).await;
            answer.unwrap_or_else(|_| Err(format!("no answer within the --request-timeout of {limit:?}").into()))
        }
    };
    kube::Client::new(tower::service_fn(send), namespace)
}

fn connect(config: &Config, permit: Permit, retry: Option<RetryPolicy>) -> kube::Result<kube::Client> {
    let Config { kube: config, proxy, .. } = config;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(2));
    let guarded = tcp
        .map_response(move |stream: TokioIo<TcpStream>| TokioIo::new(Guarded { stream: stream.into_inner(), permit }));
    let Some(proxy) = proxy else { return over(config.rustls_https_connector_with_connector(guarded)?, config, retry) };
    if matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h")) {
        let mut socks = SocksV5::new(proxy.uri().clone(), guarded);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return over(config.rustls_https_connector_with_connector(socks)?, config, retry);
    }
    // An https proxy is trusted by the kubeconfig's authorities, but has a name of its own.
    let mut to_proxy = config.clone();
    to_proxy.tls_server_name = None;
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.rustls_https_connector_with_connector(guarded)?);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    over(config.rustls_https_connector_with_connector(tunnel)?, config, retry)
}

fn over(
    connector: impl Connect + Clone + Send + Sync + 'static,
    config: &kube::Config,
    retry: Option<RetryPolicy>,
) -> kube::Result<kube::Client> {
    let http = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(retry.map(RetryLayer::new))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, &config.default_namespace))
}

struct Guarded {
    stream: TcpStream,
    permit: Permit,
}

impl Connection for Guarded {
    fn connected(&self) -> Connected {
        self.stream.connected()
    }
}

impl AsyncRead for Guarded {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, into)
    }
}

impl AsyncWrite for Guarded {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.permit.has_lapsed() {
            return Poll::Ready(Err(io::Error::other("the lease was not renewed in time")));
        }
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
