//! The webhook's certificate: read from files that someone else renews, or made and renewed here.
//!
//! An expired certificate would stop all queued work, so a renewal never needs a restart.

mod issue;
mod secret;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use axum_server::tls_rustls::RustlsConfig;
use tokio::time::sleep;

use crate::api::meta::Key;
use crate::cluster::client::{Client, Failure};
use crate::metrics::PROCESS;
use issue::Issued;

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const RELOAD_GAP: Duration = Duration::from_secs(60);
const SYNC_GAP: Duration = Duration::from_secs(5);

pub enum Source {
    Directory(PathBuf),
    Secret(Key),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load {CERTIFICATE} and {KEY} from {0}: {1}; check --webhook-cert-dir")]
    Files(PathBuf, io::Error),
    #[error("cannot keep a certificate in the Secret {0}: {1}; check the right to get, create, patch and update it")]
    Secret(Key, Failure),
}

pub struct Certificate {
    pub tls: RustlsConfig,
    client: Client,
    source: Source,
    serving: Option<Issued>,
}

impl Certificate {
    /// With a Secret, this waits until the webhook is registered, because that says which hosts to certify.
    pub async fn obtain(client: Client, source: Source) -> Result<Self, Error> {
        let (tls, serving) = match &source {
            Source::Directory(directory) => {
                let tls = RustlsConfig::from_pem_file(directory.join(CERTIFICATE), directory.join(KEY)).await;
                (tls.map_err(|error| Error::Files(directory.clone(), error))?, None)
            }
            Source::Secret(key) => loop {
                match secret::sync(&client, key).await {
                    Ok((issued, tls)) => break (tls, Some(issued)),
                    Err(failure @ Failure::Refused(_)) => return Err(Error::Secret(key.clone(), failure)),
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
                Source::Directory(directory) => {
                    sleep(RELOAD_GAP).await;
                    let reloaded =
                        self.tls.reload_from_pem_file(directory.join(CERTIFICATE), directory.join(KEY)).await;
                    reloaded.map_err(|error| error.to_string())
                }
                Source::Secret(key) => {
                    sleep(SYNC_GAP).await;
                    secret::sync(&self.client, key).await.map_err(|failure| failure.to_string()).map(|(issued, tls)| {
                        // API servers learn of a new authority through a watch, so it is given one round to arrive.
                        if trusted.replace(issued.clone()).as_ref() == Some(&issued)
                            && self.serving.as_ref() != Some(&issued)
                        {
                            self.tls.reload_from_config(tls.get_inner());
                            report(self.serving.insert(issued));
                        }
                    })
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
