//! Keeps a good certificate in a Secret, and its authority in the webhook's configurations.
//!
//! Every replica does this, since each needs the certificate before any of them leads. All writes are
//! compare-and-swap, so they agree on one.

use std::collections::BTreeSet;

use axum_server::tls_rustls::RustlsConfig;
use futures::future::OptionFuture;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::issue::Issued;
use crate::api::builtin::kinds::{MUTATING_WEBHOOKS, SECRET, VALIDATING_WEBHOOKS};
use crate::api::keys::MUSTER;
use crate::api::{Key, Kind};
use crate::cluster::{Client, Failure};

pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";
const AUTHORITIES: &str = "ca.crt";
const HOSTS: &str = "muster.dev/hosts";
const EXPIRES: &str = "muster.dev/expires";
const API_SERVICE: &Kind = &Kind::new("apiregistration.k8s.io", "v1", "APIService", "apiservices");

type Loaded = (Issued, RustlsConfig);

/// Returns the certificate once both configurations trust it.
pub async fn sync(client: &Client, key: &Key, api_service: Option<&str>) -> Result<Loaded, Failure> {
    // These are read before the Secret, so that an older authority never replaces a newer one.
    let api_service =
        OptionFuture::from(api_service.map(async |name| client.get(API_SERVICE, &Key::cluster(name)).await)).await;
    let (name, mut configurations) = (Key::cluster(MUSTER), Vec::new());
    for kind in [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS] {
        let found: Option<Value> = client.get(kind, &name).await?;
        let missing = || Failure::Stale(format!("the {} {MUSTER} does not exist; see `muster webhooks`", kind.name));
        configurations.push((kind, found.ok_or_else(missing)?));
    }
    let webhooks: Vec<&Value> =
        configurations.iter().filter_map(|(_, configuration)| configuration["webhooks"].as_array()).flatten().collect();
    let hosts = Vec::from_iter(webhooks.iter().copied().filter_map(host).collect::<BTreeSet<String>>()).join(",");
    let trusted =
        webhooks.first().and_then(|webhook| ByteString::deserialize(&webhook["clientConfig"]["caBundle"]).ok());
    let trusted = String::from_utf8(trusted.unwrap_or_default().0).unwrap_or_default();
    let (issued, tls) = renewed(client, key, &hosts, &trusted, &configurations[0].1).await?;

    let bundle = json!(ByteString(issued.authorities.clone().into()));
    for (kind, found) in configurations {
        let mut wanted = found.clone();
        for webhook in wanted["webhooks"].as_array_mut().into_iter().flatten() {
            webhook["clientConfig"]["caBundle"] = bundle.clone();
        }
        if wanted != found {
            client.store(kind, &name, &wanted).await?;
        }
    }
    // The webhook must not wait for this.
    if let Err(error) = async { publish(client, api_service.transpose()?.flatten(), &hosts, bundle).await }.await {
        tracing::warn!(%error, "cannot have the APIService trust the certificate");
    }
    Ok((issued, tls))
}

/// An APIService of the same name that leads elsewhere, such as Kueue's, is left alone.
async fn publish(client: &Client, api_service: Option<Value>, hosts: &str, bundle: Value) -> Result<(), Failure> {
    let is_ours =
        |found: &Value| service_host(&found["spec"]["service"]).is_some_and(|it| hosts.split(',').any(|own| own == it));
    let Some(mut found) = api_service.filter(|found| is_ours(found) && found["spec"]["caBundle"] != bundle) else {
        return Ok(());
    };
    found["spec"]["caBundle"] = bundle;
    match client.store(API_SERVICE, &Key::cluster(found["metadata"]["name"].as_str().unwrap_or_default()), &found).await
    {
        // Another replica was first, or else the next round does it.
        Ok(_) | Err(Failure::Stale(_)) => Ok(()),
        Err(failure) => Err(failure),
    }
}

fn service_host(service: &Value) -> Option<String> {
    Some(format!("{}.{}.svc", service["name"].as_str()?, service["namespace"].as_str()?))
}

/// The name that the API server checks the certificate against.
fn host(webhook: &Value) -> Option<String> {
    let (service, url) = (&webhook["clientConfig"]["service"], &webhook["clientConfig"]["url"]);
    match url.as_str() {
        Some(url) => Some(url.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).into()),
        None => service_host(service),
    }
}

/// A Secret that is missing is made as a part of the same release as `sibling`, so that Helm still upgrades and removes it.
async fn fetch(client: &Client, key: &Key, sibling: &Value) -> Result<Secret, Failure> {
    if let Some(secret) = client.get(SECRET, key).await? {
        return Ok(secret);
    }
    let mut notes = sibling["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    notes.retain(|name, _| name.starts_with("meta.helm.sh/"));
    let labels = sibling["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    client.ensure(SECRET, key, json!({"labels": labels, "annotations": notes})).await?;
    client.get(SECRET, key).await?.ok_or_else(|| Failure::Stale(format!("the Secret {key} was deleted again")))
}

/// What is `trusted` now is what replicas serve, even if the Secret has been emptied or deleted.
async fn renewed(client: &Client, key: &Key, hosts: &str, trusted: &str, sibling: &Value) -> Result<Loaded, Failure> {
    let (mut secret, now) = (fetch(client, key, sibling).await?, Timestamp::now());
    let load = |issued: &Issued| RustlsConfig::from_pem(issued.certificate.clone().into(), issued.key.clone().into());
    if let Some(stored) = read(&secret).filter(|stored| stored.will_do(hosts, now))
        && let Ok(tls) = load(&stored).await
    {
        return Ok((stored, tls));
    }
    let issued = Issued::new(hosts, trusted, now);
    let issued = issued.map_err(|error| Failure::refused(format!("cannot certify {hosts:?}: {error}")))?;
    let files = [(CERTIFICATE, &issued.certificate), (KEY, &issued.key), (AUTHORITIES, &issued.authorities)];
    secret.data.get_or_insert_default().extend(files.map(|(name, pem)| (name.into(), ByteString(pem.clone().into()))));
    let notes = [(HOSTS.into(), issued.hosts.clone()), (EXPIRES.into(), issued.expires.to_string())];
    secret.metadata.annotations.get_or_insert_default().extend(notes);
    client.store(SECRET, key, &json!(secret)).await?;
    let tls = load(&issued).await.map_err(Failure::refused)?;
    Ok((issued, tls))
}

fn read(secret: &Secret) -> Option<Issued> {
    let notes = secret.metadata.annotations.as_ref()?;
    let text = |file: &str| String::from_utf8(secret.data.as_ref()?.get(file)?.0.clone()).ok();
    Some(Issued {
        certificate: text(CERTIFICATE)?,
        key: text(KEY)?,
        authorities: text(AUTHORITIES)?,
        hosts: notes.get(HOSTS)?.clone(),
        expires: notes.get(EXPIRES)?.parse().ok()?,
    })
}
