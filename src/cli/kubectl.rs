//! kubectl's habits, for the commands that people run: its connection flags, and how it treats standard output.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;
use kube::config::{KubeConfigOptions, Kubeconfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[group(id = "connection")]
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
#[derive(Clone)]
pub struct Session {
    pub client: kube::Client,
    pub config: kube::Config,
    /// From `--namespace`, or else from the context. `--all-namespaces` does not change it.
    pub namespace: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load a cluster configuration: {0}; check --kubeconfig, --context and KUBECONFIG")]
    Config(String),
    #[error("cannot reach the API server at {0}: {1}")]
    Unreachable(String, String),
    #[error("the API server at {0} does not accept the credentials; log in again")]
    Unauthorized(String),
    #[error("cannot write to standard output: {0}")]
    Write(io::Error),
}

/// It becomes part of URLs.
fn namespace(text: &str) -> Result<String, &'static str> {
    let allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    let is_label = (1..=63).contains(&text.len()) && text.chars().all(allowed);
    is_label.then(|| text.into()).ok_or("expected up to 63 lower-case letters, digits and dashes")
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl Connection {
    async fn config(&self) -> Result<kube::Config, String> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        match (&self.kubeconfig, &self.context) {
            (None, None) => return kube::Config::infer().await.map_err(|error| root_cause(&error)),
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await,
            (Some(file), _) => {
                let read = Kubeconfig::read_from(file).map_err(|error| error.to_string())?;
                kube::Config::from_custom_kubeconfig(read, &options).await
            }
        }
        .map_err(|error| error.to_string())
    }

    /// Fails within seconds if the server is not there, where a watch would try for ever.
    pub async fn connect(&self) -> Result<Session, Error> {
        let mut config = self.config().await.map_err(Error::Config)?;
        if config.proxy_url.is_some() {
            return Err(Error::Config("proxies are not supported, so list the API server in NO_PROXY".into()));
        }
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("muster/", env!("CARGO_PKG_VERSION")))));
        let server = config.cluster_url.to_string();
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client = kube::Client::try_from(config.clone()).map_err(|error| Error::Config(root_cause(&error)))?;
        match tokio::time::timeout(CONNECT_TIMEOUT, client.apiserver_version()).await {
            Ok(Err(kube::Error::Api(status))) if status.code == 401 => Err(Error::Unauthorized(server)),
            Ok(Ok(_) | Err(kube::Error::Api(_))) => Ok(Session { client, config, namespace }),
            Ok(Err(error)) => Err(Error::Unreachable(server, root_cause(&error))),
            Err(_) => Err(Error::Unreachable(server, format!("no answer in {CONNECT_TIMEOUT:?}"))),
        }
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

/// Writes to standard output, and says whether anyone still reads it. A closed pipe is no failure.
pub fn print(text: impl AsRef<[u8]>) -> Result<bool, Error> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::Write(error)),
    }
}

/// Whether standard output is a terminal that may be sent colours.
pub fn has_colour() -> bool {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    io::stdout().is_terminal() && !is_refused && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Text that someone else wrote, spelt so that it can neither steer a terminal nor begin a line of its own.
pub fn inert(text: &str) -> Cow<'_, str> {
    let steers =
        |letter: char| letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let spell = |letter: char| if steers(letter) { letter.escape_default().to_string() } else { letter.into() };
    text.chars().map(spell).collect::<String>().into()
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
