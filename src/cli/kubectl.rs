//! kubectl's habits, for the commands that people run: its connection flags, and where they may stand.

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::Duration;

use kube::client::retry::RetryPolicy;
use kube::config::{AuthInfo, Cluster};

use super::output::inert;
use super::process::Result;
use crate::api::meta::names::is_dns_label;
use crate::cluster::Client;
use crate::cluster::client::root_cause;
use crate::cluster::config::Config;
use crate::cluster::kubeconfig::Overrides;
use crate::cluster::permit::Permit;
use crate::cluster::transport::{self, CONNECT_TIMEOUT};
use crate::inspect::leader;
use crate::inspect::shell::Shell;

const HEADING: &str = "Connection, as for kubectl";

/// Which cluster, and as whom. As in kubectl, an empty value is as good as none.
#[derive(clap::Args)]
pub struct Credentials {
    /// The kubeconfig file [default: KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    kubeconfig: Option<OsString>,
    /// The context of the kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    context: Option<String>,
    /// The cluster of the kubeconfig [default: that of the context]
    #[arg(long = "cluster", value_name = "NAME", help_heading = HEADING)]
    cluster_name: Option<String>,
    /// The user of the kubeconfig [default: that of the context]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    user: Option<String>,
    /// The address of the API server. Without https, it is sent no credentials.
    #[arg(short, long, value_name = "URL", help_heading = HEADING)]
    server: Option<String>,
    /// The name that the server's certificate must have [default: the host of its address]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    tls_server_name: Option<String>,
    /// The authority that the server's certificate must come from.
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    certificate_authority: Option<String>,
    /// Takes any certificate of the server's, so that anyone on the way can read the credentials.
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(help_heading = HEADING)]
    insecure_skip_tls_verify: Option<bool>,
    /// A bearer token.
    #[arg(long, help_heading = HEADING)]
    token: Option<String>,
    /// A certificate to show to the server.
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    client_certificate: Option<String>,
    /// The key of that certificate.
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    client_key: Option<String>,
    /// A user or service account to act as.
    #[arg(long = "as", value_name = "NAME", help_heading = HEADING)]
    as_user: Option<String>,
    /// A group of that user. It may be repeated.
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    as_group: Vec<String>,
    /// The UID of that user.
    #[arg(long, value_name = "UID", help_heading = HEADING)]
    as_uid: Option<String>,
    /// A further attribute of that user. It may be repeated.
    #[arg(long, value_name = "KEY=VALUE", value_parser = attribute, help_heading = HEADING)]
    as_user_extra: Vec<(String, String)>,
    #[arg(long, hide = true)]
    username: Option<String>,
    #[arg(long, hide = true)]
    password: Option<String>,
    // Muster keeps no cache and asks for no compression, so these two are met already.
    #[arg(long = "cache-dir", hide = true)]
    _cache_dir: Option<OsString>,
    #[arg(long = "disable-compression", hide = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    _disable_compression: Option<bool>,
}

/// All of kubectl's flags that are not about namespaces.
#[derive(clap::Args)]
pub struct Server {
    #[command(flatten)]
    credentials: Credentials,
    /// How long to wait for the answer to one request, such as 5s or 2m. With 0, only the command's own limits apply.
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = HEADING)]
    request_timeout: Option<Duration>,
}

#[derive(clap::Args)]
pub struct Connection {
    #[command(flatten)]
    pub server: Server,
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

impl Session {
    pub async fn warn_of_outage(&self) {
        if let Some(outage) = leader::outage(&self.own_client(), &self.namespace).await {
            eprintln!("warning: {}", inert(&outage));
        }
    }

    pub fn own_client(&self) -> Client {
        Client::over(self.client.clone(), self.config.clone())
    }
}

/// It becomes part of URLs.
fn namespace(text: &str) -> Result<String> {
    Ok(is_dns_label(text).then(|| text.into()).ok_or("expected up to 63 lower-case letters, digits and dashes")?)
}

fn attribute(text: &str) -> Result<(String, String)> {
    Ok(text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")?)
}

fn duration(text: &str) -> Result<Duration> {
    let with_unit = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let read = text.parse().ok().map(|seconds: u32| Duration::from_secs(seconds.into())).or_else(with_unit);
    Ok(read.ok_or("expected a number of seconds, or a duration such as 500ms, 5s or 1m30s")?)
}

impl Credentials {
    pub fn overrides(&self) -> Overrides {
        let given = |flag: &Option<String>| flag.clone().filter(|value| !value.is_empty());
        let mut extra = HashMap::<_, Vec<_>>::new();
        self.as_user_extra.iter().cloned().for_each(|(key, value)| extra.entry(key).or_default().push(value));
        Overrides {
            file: self.kubeconfig.clone().filter(|file| !file.is_empty()).map(Into::into),
            context_name: given(&self.context),
            cluster_name: given(&self.cluster_name),
            user_name: given(&self.user),
            cluster: Cluster {
                server: given(&self.server),
                tls_server_name: given(&self.tls_server_name),
                certificate_authority: given(&self.certificate_authority),
                insecure_skip_tls_verify: self.insecure_skip_tls_verify,
                ..Cluster::default()
            },
            user: AuthInfo {
                token: given(&self.token).map(Into::into),
                client_certificate: given(&self.client_certificate),
                client_key: given(&self.client_key),
                username: given(&self.username),
                password: given(&self.password).map(Into::into),
                impersonate: given(&self.as_user),
                impersonate_uid: given(&self.as_uid),
                impersonate_groups: Some(self.as_group.clone()).filter(|groups| !groups.is_empty()),
                impersonate_user_extra: Some(extra),
                ..AuthInfo::default()
            },
            request_timeout: None,
        }
    }
}

impl Connection {
    /// For the commands that an answer gives. They hold no credential, and act as whoever pastes them.
    pub fn shell(&self) -> Shell {
        let it = &self.server.credentials;
        let (file, skips) =
            (it.kubeconfig.as_ref().map(|file| file.to_string_lossy().into_owned()), it.insecure_skip_tls_verify);
        let given = [
            ("kubeconfig", &file),
            ("context", &it.context),
            ("cluster", &it.cluster_name),
            ("user", &it.user),
            ("server", &it.server),
            ("tls-server-name", &it.tls_server_name),
            ("certificate-authority", &it.certificate_authority),
        ];
        let flags = given.into_iter().filter_map(|(flag, value)| Some([format!("--{flag}"), value.clone()?])).flatten();
        let program = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
        Shell {
            muster: if program.ends_with("kubectl-muster") {
                vec!["kubectl".into(), "muster".into()]
            } else {
                vec![program]
            },
            flags: flags.chain((skips == Some(true)).then(|| "--insecure-skip-tls-verify".into())).collect(),
        }
    }

    /// For a command whose answer has no place to say that no leader decides.
    pub async fn connect_and_warn(&self) -> Result<Session> {
        let session = self.connect().await?;
        session.warn_of_outage().await;
        Ok(session)
    }

    pub async fn connect(&self) -> Result<Session> {
        let mut session = self.server.connect().await?;
        session.namespace = self.namespace.clone().unwrap_or(session.namespace);
        Ok(session)
    }
}

impl Server {
    pub fn overrides(&self) -> Overrides {
        let request_timeout = self.request_timeout.filter(|limit| !limit.is_zero());
        Overrides { request_timeout, ..self.credentials.overrides() }
    }

    /// Fails within seconds if the server is not there, where a watch would try for ever.
    pub async fn connect(&self) -> Result<Session> {
        let unusable =
            |why| format!("cannot load a cluster configuration: {why}; check --kubeconfig, --context and KUBECONFIG");
        let config = Config::load(&self.overrides()).await.map_err(unusable)?;
        let server = config.route();
        let namespace = config.kube.default_namespace.clone();
        let client = transport::client(&config, Permit::default(), Some(RetryPolicy::server_retry()));
        let client = client.map_err(|error| unusable(root_cause(&error)))?;
        let patience = config.request_timeout.unwrap_or_default().max(CONNECT_TIMEOUT);
        let why = match tokio::time::timeout(patience, client.apiserver_version()).await {
            Ok(Err(kube::Error::Api(status))) if status.code == 401 => {
                return Err(format!("the API server at {server} does not accept the credentials; log in again").into());
            }
            Ok(Ok(_) | Err(kube::Error::Api(_))) => return Ok(Session { client, config, namespace }),
            Ok(Err(error)) => root_cause(&error),
            Err(_) => format!("no answer in {patience:?}"),
        };
        Err(format!("cannot reach the API server at {server}: {why}").into())
    }
}

/// Moves connection flags that come before the command's name to just after it, since kubectl takes them in either place.
pub fn command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let (flags, mut at) = (<Connection as clap::Args>::augment_args(clap::Command::new("flags")), 1);
    while let Some(word) = words.get(at).and_then(|word| word.to_str()) {
        // What follows the name of a flag in the same word.
        let rest = |flag: &clap::Arg| match word.strip_prefix("--") {
            Some(long) => long.strip_prefix(flag.get_long()?).filter(|rest| rest.is_empty() || rest.starts_with('=')),
            None => word.strip_prefix('-')?.strip_prefix(flag.get_short()?),
        };
        let Some((flag, rest)) = flags.get_arguments().find_map(|flag| Some((flag, rest(flag)?))) else { break };
        at += 1 + usize::from(rest.is_empty() && flag.get_action().takes_values() && !flag.is_require_equals_set());
    }
    words.get_mut(1..=at).into_iter().for_each(|moved| moved.rotate_right(1));
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_in_seconds_or_has_units() {
        let read =
            ["0", "5", "500ms", "1.5s", "1m30s", "-1s", "soon", ""].map(|text| Some(duration(text).ok()?.as_millis()));
        assert_eq!(read, [Some(0), Some(5000), Some(500), Some(1500), Some(90_000), None, None, None]);
    }

    #[test]
    fn connection_flags_may_come_before_the_command() {
        let lines = [
            ("m -n status --context=c -A explain a -w", "m explain -n status --context=c -A a -w"),
            ("m --as status --as-group=g -s url ui", "m ui --as status --as-group=g -s url"),
            ("m --insecure-skip-tls-verify status", "m status --insecure-skip-tls-verify"),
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
