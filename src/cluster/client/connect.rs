//! Opens a client, or says what stands in the way and what to do about it.

use std::sync::Arc;

use kube::api::ListParams;
use kube::core::Request;
use serde::de::IgnoredAny;

use super::{Client, root_cause};
use crate::api::Kind;
use crate::cluster::config::Config;
use crate::cluster::permit::Permit;
use crate::cluster::transport::{self, CONNECT_TIMEOUT};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot load a cluster configuration: {0}; set KUBECONFIG to a kubeconfig file, or run inside a cluster")]
    Config(String),
    #[error("cannot reach the API server at {0}: {1}; check that it is running and that KUBECONFIG names it")]
    Unreachable(String, String),
    #[error("the CRD {}.{} ({}) is not installed; run `muster crds | kubectl apply -f -`", .0.plural, .0.group, .0.version)]
    MissingCrd(&'static Kind),
    #[error("the API server refuses to list {}: {}; check the credentials in KUBECONFIG and their permissions", .0.plural, .1)]
    Denied(&'static Kind, String),
}

impl Client {
    /// Connects, and makes sure that each of `kinds` can be listed.
    pub async fn connect(kinds: &[&'static Kind]) -> Result<Self, ConnectError> {
        let config = Config::load(None, None).await.map_err(ConnectError::Config)?;
        let url = config.route();
        let client = Self::new(config.into(), Permit::default())?;
        for kind in kinds {
            let request = Request::new(kind.path("")).list_metadata(&ListParams::default().limit(1));
            let listed = async { client.kube.request::<IgnoredAny>(request.map_err(kube::Error::BuildRequest)?).await };
            match tokio::time::timeout(CONNECT_TIMEOUT, listed).await {
                Ok(Ok(_)) => {}
                Ok(Err(kube::Error::Api(status))) if status.code == 404 => return Err(ConnectError::MissingCrd(kind)),
                Ok(Err(kube::Error::Api(status))) if matches!(status.code, 401 | 403) => {
                    return Err(ConnectError::Denied(kind, status.message));
                }
                // A busy server, or one that is still warming the cache of a new CRD. The watches retry.
                Ok(Err(kube::Error::Api(status))) if status.code == 429 => {}
                Ok(Err(error)) => return Err(ConnectError::Unreachable(url, root_cause(&error))),
                Err(_) => return Err(ConnectError::Unreachable(url, format!("no answer in {CONNECT_TIMEOUT:?}"))),
            }
        }
        Ok(client)
    }

    fn new(config: Arc<Config>, permit: Permit) -> Result<Self, ConnectError> {
        let kube = transport::client(&config, permit.clone());
        let kube = kube.map_err(|error| ConnectError::Config(root_cause(&error)))?;
        Ok(Self { kube, config, permit, throttle: None })
    }

    /// The operator's client over a service that is no connection.
    pub fn in_process(kube: kube::Client) -> Self {
        let config = Config { kube: kube::Config::new(http::Uri::default()), proxy: None };
        Self { throttle: Some(Arc::default()), ..Self::over(kube, config) }
    }

    /// One that reads through a connection that is open already.
    pub fn over(kube: kube::Client, config: Config) -> Self {
        Self { kube, config: config.into(), permit: Permit::default(), throttle: None }
    }

    /// A client with connections of its own, on the current runtime, that writes only while it has the permit.
    /// It alone is throttled, so that neither the Lease nor the webhook waits behind it.
    pub fn under(&self, permit: Permit) -> Result<Self, ConnectError> {
        Ok(Self { throttle: Some(Arc::default()), ..Self::new(self.config.clone(), permit)? })
    }
}
