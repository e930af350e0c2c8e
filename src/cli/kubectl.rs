//! kubectl's habits, for the commands that people run: its connection flags, and how it treats standard output.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use crate::cluster::client::root_cause;
use crate::cluster::config::Config;
use crate::cluster::transport::{self, CONNECT_TIMEOUT};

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
    pub config: Config,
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

impl Connection {
    /// Fails within seconds if the server is not there, where a watch would try for ever.
    pub async fn connect(&self) -> Result<Session, Error> {
        let config = Config::load(self.kubeconfig.as_deref(), self.context.as_deref()).await.map_err(Error::Config)?;
        let server = config.route();
        let namespace = self.namespace.clone().unwrap_or_else(|| config.kube.default_namespace.clone());
        let client = transport::patient_client(&config).map_err(|error| Error::Config(root_cause(&error)))?;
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
    respell(text, steers, |letter| letter.escape_default().to_string())
}

/// The same for JSON, with the same meaning. Its writer has escaped all that lies below the space, and no more.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    respell(json, |letter| letter > ' ' && steers(letter), |letter| format!("\\u{:04x}", u32::from(letter)))
}

fn steers(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn respell(text: &str, must: fn(char) -> bool, spell: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(must) {
        return text.into();
    }
    text.chars().map(|letter| if must(letter) { spell(letter) } else { letter.into() }).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inert_json_means_the_same_and_keeps_its_lines() {
        let value = serde_json::json!(["a\n\x7f\u{9b}\u{202e}\\é"]);
        let json = serde_json::to_string_pretty(&value).unwrap();
        assert_eq!(inert_json(&json), "[\n  \"a\\n\\u007f\\u009b\\u202e\\\\é\"\n]");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&inert_json(&json)).unwrap(), value);
    }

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
