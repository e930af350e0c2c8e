//! Who asks. Anyone can write the headers that say so, so they count only with the certificate of the API server's
//! front proxy. That server publishes the authority and the names of this certificate, and which headers it writes.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use axum_server::accept::{Accept, NoDelayAcceptor};
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures::future::BoxFuture;
use http::HeaderMap;
use k8s_openapi::api::core::v1::ConfigMap;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::access::User;
use crate::api::{Key, Kind};
use crate::cluster::Client;

const CONFIG_MAP: &Kind = &Kind::new("", "v1", "ConfigMap", "configmaps");
const RELOAD_GAP: Duration = Duration::from_secs(30);
const RETRY_GAP: Duration = Duration::from_secs(2);
const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

#[derive(Clone)]
pub struct FrontProxy {
    own: RustlsConfig,
    /// Without it, nobody is believed.
    trust: watch::Sender<Option<Arc<Trust>>>,
}

struct Trust {
    verifier: Arc<dyn ClientCertVerifier>,
    /// With none, any certificate of the authority will do.
    names: Vec<String>,
    user_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

/// The certificates that the other end of a connection has shown. It has the key of the first.
#[derive(Clone)]
pub struct Peer(Arc<[CertificateDer<'static>]>);

impl FrontProxy {
    pub fn new(own: RustlsConfig) -> Self {
        Self { own, trust: watch::Sender::default() }
    }

    pub async fn follow(&self, client: &Client) {
        let (key, mut said) = (Key::new("kube-system", "extension-apiserver-authentication"), None);
        loop {
            let fault = match client.get::<ConfigMap>(CONFIG_MAP, &key).await {
                Ok(found) => {
                    let data = found.and_then(|found| found.data).unwrap_or_default();
                    let trust = Trust::read(&data, self.own.get_inner().crypto_provider()).map(Arc::new);
                    self.trust.send_replace(trust.clone().ok());
                    trust.err()
                }
                Err(failure) => Some(failure.to_string()),
            };
            if let Some(why) = fault.as_ref().filter(|_| fault != said) {
                tracing::warn!(config_map = %key, why, "the visibility API cannot learn how to recognise the API server");
            }
            said = fault;
            tokio::time::sleep(if said.is_some() { RETRY_GAP } else { RELOAD_GAP }).await;
        }
    }

    /// The certificate is checked for each request, since a connection can outlast it or its authority.
    pub fn user(&self, Peer(chain): &Peer, headers: &HeaderMap) -> Option<User> {
        let (trust, (first, rest)) = (self.trust.borrow().clone()?, chain.split_first()?);
        trust.verifier.verify_client_cert(first, rest, UnixTime::now()).ok()?;
        let is_named = trust.names.is_empty() || trust.names.contains(&common_name(first)?);
        trust.user(headers).filter(|_| is_named)
    }
}

type Tls = RustlsAcceptor<NoDelayAcceptor>;

impl Accept<TcpStream, Router> for FrontProxy {
    type Stream = <Tls as Accept<TcpStream, Router>>::Stream;
    type Service = Router;
    type Future = BoxFuture<'static, io::Result<(Self::Stream, Router)>>;

    fn accept(&self, stream: TcpStream, routes: Router) -> Self::Future {
        let (trust, own) = (self.trust.borrow().clone(), self.own.get_inner());
        Box::pin(async move {
            let verifier = trust.ok_or(io::ErrorKind::ConnectionRefused)?.verifier.clone();
            let mut config = ServerConfig::builder_with_provider(own.crypto_provider().clone())
                .with_safe_default_protocol_versions()
                .map_err(io::Error::other)?
                .with_client_cert_verifier(verifier)
                .with_cert_resolver(own.cert_resolver.clone());
            config.alpn_protocols = own.alpn_protocols.clone();
            let tls: Tls =
                RustlsAcceptor::new(RustlsConfig::from_config(config.into())).acceptor(NoDelayAcceptor::new());
            let (stream, routes) = tls.accept(stream, routes).await?;
            let peer = Peer(stream.get_ref().1.peer_certificates().unwrap_or_default().into());
            Ok((stream, routes.layer(Extension(peer))))
        })
    }
}

impl Trust {
    /// `client-ca-file` is there too, but it certifies every user and node.
    fn read(data: &BTreeMap<String, String>, crypto: &Arc<CryptoProvider>) -> Result<Self, String> {
        let field = |name: &str| data.get(&format!("requestheader-{name}")).filter(|text| !text.is_empty());
        let list = |name: &str| {
            let read = field(name).map_or(Ok(None), |text| serde_json::from_str::<Option<Vec<String>>>(text));
            read.map(Option::unwrap_or_default).map_err(|error| format!("in requestheader-{name}: {error}"))
        };
        let pem = field("client-ca-file").ok_or("the API server has no --requestheader-client-ca-file")?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
        Ok(Self {
            verifier: WebPkiClientVerifier::builder_with_provider(roots.into(), crypto.clone())
                .build()
                .map_err(|error| error.to_string())?,
            names: list("allowed-names")?,
            user_headers: list("username-headers")?,
            uid_headers: list("uid-headers")?,
            group_headers: list("group-headers")?,
            extra_prefixes: list("extra-headers-prefix")?,
        })
    }

    fn user(&self, headers: &HeaderMap) -> Option<User> {
        let text = |value: &http::HeaderValue| String::from_utf8(value.as_bytes().into()).ok();
        let values = |names: &[String]| {
            let all = names.iter().flat_map(|name| headers.get_all(name.trim())).filter(|value| !value.is_empty());
            all.map(text).collect::<Option<Vec<String>>>()
        };
        let mut user = User {
            user: values(&self.user_headers)?.into_iter().next()?,
            uid: values(&self.uid_headers)?.into_iter().next(),
            groups: values(&self.group_headers)?,
            extra: BTreeMap::new(),
        };
        for (name, value) in headers {
            for key in self.extra_prefixes.iter().filter_map(|it| name.as_str().strip_prefix(&it.trim().to_lowercase()))
            {
                let key = percent_encoding::percent_decode_str(key).decode_utf8().ok()?;
                user.extra.entry(key.into()).or_default().push(text(value)?);
            }
        }
        // The server's own requests name no group.
        let is_sorted = |group: &String| group == "system:authenticated" || group == "system:unauthenticated";
        if user.user != "system:anonymous" && !user.groups.iter().any(is_sorted) {
            user.groups.push("system:authenticated".into());
        }
        Some(user)
    }
}

/// As for Kubernetes, the last one in the subject.
fn common_name(certificate: &CertificateDer) -> Option<String> {
    let parsed = webpki::EndEntityCert::try_from(certificate).ok()?;
    let subject = yasna::construct_der(|to| to.write_sequence(|to| to.next().write_der(parsed.subject())));
    let attribute = |from: yasna::BERReader| {
        from.read_sequence(|from| Ok((from.next().read_oid()?, from.next().read_tagged_der()?)))
    };
    let parts = yasna::parse_der(&subject, |from| from.collect_sequence_of(|part| part.collect_set_of(attribute)));
    let (_, name) = parts.ok()?.into_iter().flatten().rfind(|(kind, _)| kind.components()[..] == COMMON_NAME)?;
    String::from_utf8(name.value().into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_user_is_read_from_the_headers_that_the_server_names() {
        let rcgen::CertifiedKey { cert: authority, signing_key } = rcgen::generate_simple_self_signed([]).unwrap();
        let own = RustlsConfig::from_pem(authority.pem().into(), signing_key.serialize_pem().into()).await.unwrap();
        let crypto = own.get_inner().crypto_provider().clone();
        assert_eq!(common_name(authority.der()).unwrap(), "rcgen self signed cert");
        let data = [
            ("client-ca-file", &*authority.pem()),
            ("username-headers", r#"["X-Remote-User"]"#),
            ("group-headers", r#"["X-Remote-Group"]"#),
            ("extra-headers-prefix", r#"["X-Remote-Extra-"]"#),
        ];
        let data = BTreeMap::from(data.map(|(name, text)| (format!("requestheader-{name}"), text.to_owned())));
        let user = |headers: &[(&str, &str)]| {
            let headers = headers
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), http::HeaderValue::from_bytes(value.as_bytes()).unwrap()));
            serde_json::json!(Trust::read(&data, &crypto).unwrap().user(&headers.collect()))
        };
        let read = user(&[
            ("x-remote-user", "zoë"),
            ("x-remote-uid", "unheeded"),
            ("x-remote-group", "a, b"),
            ("x-remote-extra-example.com%2fscope", "read"),
        ]);
        let (groups, extra) = (["a, b", "system:authenticated"], BTreeMap::from([("example.com/scope", ["read"])]));
        assert_eq!(read, serde_json::json!({"user": "zoë", "uid": null, "groups": groups, "extra": extra}));
        assert!(user(&[("x-remote-group", "system:masters")]).is_null());
        assert!(Trust::read(&BTreeMap::from([("client-ca-file".into(), authority.pem())]), &crypto).is_err());
    }
}
