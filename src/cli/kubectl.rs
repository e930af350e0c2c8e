//! kubectl's habits, for the commands that people run: its connection flags, and where they may stand.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::cluster::permit::Permit;
use kube::client::retry::RetryPolicy;

use super::process::Result;
use crate::api::meta::names::is_dns_label;
use crate::cluster::client::root_cause;
use crate::cluster::config::Config;
use crate::cluster::transport::{self, CONNECT_TIMEOUT};

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig file [default: KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: that of the context]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    pub namespace: Option<String>,
    /// All namespaces, even if --namespace is given.
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

/// A cluster that has answered, with the caller's own credentials.
pub struct Session {
    pub client: kube::Client,
    pub config: Config,
    /// From `--namespace`, or else from the context. `--all-namespaces` does not change it.
    pub namespace: String,
}

/// It becomes part of URLs.
fn namespace(text: &str) -> Result<String> {
    Ok(is_dns_label(text).then(|| text.into()).ok_or("expected up to 63 lower-case letters, digits and dashes")?)
}

impl Connection {
    /// Fails within seconds if the server is not there, where a watch would try for ever.
    pub async fn connect(&self) -> Result<Session> {
        let unusable =
            |why| format!("cannot load a cluster configuration: {why}; check --kubeconfig, --context and KUBECONFIG");
        let config = Config::load(self.kubeconfig.as_deref(), self.context.as_deref()).await.map_err(unusable)?;
        let server = config.route();
        let namespace = self.namespace.clone().unwrap_or_else(|| config.kube.default_namespace.clone());
        let client = transport::client(&config, Permit::default(), Some(RetryPolicy::server_retry()));
        let client = client.map_err(|error| unusable(root_cause(&error)))?;
        let why = match tokio::time::timeout(CONNECT_TIMEOUT, client.apiserver_version()).await {
            Ok(Err(kube::Error::Api(status))) if status.code == 401 => {
                return Err(format!("the API server at {server} does not accept the credentials; log in again").into());
            }
            Ok(Ok(_) | Err(kube::Error::Api(_))) => return Ok(Session { client, config, namespace }),
            Ok(Err(error)) => root_cause(&error),
            Err(_) => format!("no answer in {CONNECT_TIMEOUT:?}"),
        };
        Err(format!("cannot reach the API server at {server}: {why}").into())
    }
}

/// Moves connection flags that come before the command's name to just after it, since kubectl takes them in either place.
pub fn command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()) {
        at += match word.split('=').next() {
            Some("-A" | "--all-namespaces") => 1,
            Some("-n" | "--namespace" | "--context" | "--kubeconfig") => 2 - usize::from(word.contains('=')),
            _ if word.starts_with("-n") => 1,
            _ => break,
        };
    }
    words.get_mut(1..=at).into_iter().for_each(|moved| moved.rotate_right(1));
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connection_flags_may_come_before_the_command() {
        let lines = [
            ("m -n status --context=c -A explain a -w", "m explain -n status --context=c -A a -w"),
            ("m -nteam status", "m status -nteam"),
            ("m explain -n a", "m explain -n a"),
            ("m --version", "m --version"),
            ("m -n a", "m -n a"),
            ("m", "m"),
        ];
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        lines.into_iter().for_each(|(typed, read)| assert_eq!(command_first(words(typed)), words(read)));
    }
}
