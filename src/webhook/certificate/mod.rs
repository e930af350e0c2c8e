//! The webhook's certificate: read from files that someone else renews, or made and renewed here.
//!
//! An expired certificate would stop all queued work, so a renewal never needs a restart.

mod issue;
mod secret;

use std::path::PathBuf;
use std::time::Duration;

use axum_server::tls_rustls::RustlsConfig;
use tokio::time::sleep;

use crate::api::Key;
use crate::cluster::{Client, Failure};
use crate::metrics::PROCESS;
use issue::Issued;
use secret::{CERTIFICATE, KEY};

const RELOAD_GAP: Duration = Duration::from_secs(60);
const SYNC_GAP: Duration = Duration::from_secs(5);

pub enum CertificateSource {
    Directory(PathBuf),
    /// `api_service` names an APIService that is served with the same certificate.
    Secret {
        key: Key,
        api_service: Option<&'static str>,
    },
}

pub struct Certificate {
    pub tls: RustlsConfig,
    client: Client,
    source: CertificateSource,
    serving: Option<Issued>,
}

impl Certificate {
    /// With a Secret, this waits until the webhook is registered, because that says which hosts to certify.
    pub async fn obtain(client: Client, source: CertificateSource) -> Result<Self, String> {
        let (tls, serving) = match &source {
            CertificateSource::Directory(directory) => {
                let tls = RustlsConfig::from_pem_file(directory.join(CERTIFICATE), directory.join(KEY)).await;
                let files = format!("{CERTIFICATE} and {KEY} from {}", directory.display());
                (tls.map_err(|why| format!("cannot load {files}: {why}; check --webhook-cert-dir"))?, None)
            }
            CertificateSource::Secret { key, api_service } => loop {
                match secret::sync(&client, key, *api_service).await {
                    Ok((issued, tls)) => break (tls, Some(issued)),
                    Err(Failure::Refused(_, why)) => {
                        let remedy = "check the right to get, create, patch and update it";
                        return Err(format!("cannot keep a certificate in the Secret {key}: {why}; {remedy}"));
                    }
                    Err(why) => tracing::info!(%why, "waiting for the webhook's certificate"),
                }
                sleep(SYNC_GAP / 5).await;
            },
        };
        serving.iter().for_each(report);
        Ok(Self { tls, client, source, serving })
    }

    pub async fn follow_renewals(mut self) {
        let mut trusted = None;
        loop {
            let outcome = match &self.source {
                CertificateSource::Directory(directory) => {
                    sleep(RELOAD_GAP).await;
                    let reloaded =
                        self.tls.reload_from_pem_file(directory.join(CERTIFICATE), directory.join(KEY)).await;
                    reloaded.map_err(|error| error.to_string())
                }
                CertificateSource::Secret { key, api_service } => {
                    sleep(SYNC_GAP).await;
                    secret::sync(&self.client, key, *api_service).await.map_err(|failure| failure.to_string()).map(
                        |(issued, tls)| {
                            // API servers learn of a new authority through a watch, so it is given one round to arrive.
                            let has_arrived = trusted.replace(issued.clone()).as_ref() == Some(&issued);
                            if has_arrived && self.serving.as_ref() != Some(&issued) {
                                self.tls.reload_from_config(tls.get_inner());
                                report(self.serving.insert(issued));
                            }
                        },
                    )
                }
            };
            if let Err(error) = outcome {
                tracing::warn!(error, "cannot renew the webhook's certificate; keeping the old one");
            }
        }
    }
}

fn report(issued: &Issued) {
    tracing::info!(hosts = issued.hosts, expires = %issued.expires, "serving a certificate");
    PROCESS.certificate_expiry.get_or_create(&[]).set(issued.expires.as_second());
}
