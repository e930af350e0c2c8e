//! `muster webhooks`: prints the configurations that register the admission webhook.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::webhook::registration::{self, Endpoint};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("endpoint").required(true))]
pub struct Options {
    /// The https URL at which the API server reaches --webhook-address.
    #[arg(long, group = "endpoint", value_name = "URL", value_parser = url)]
    url: Option<Endpoint>,
    /// The Service whose port 443 leads to --webhook-address.
    #[arg(long, group = "endpoint", value_name = "NS/NAME", value_parser = service)]
    service: Option<Endpoint>,
    /// The PEM certificate of the authority that signed the webhook's tls.crt. Leave it out with --webhook-cert-secret.
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Also gates pods that are labelled scheduling.x-k8s.io/pod-group.
    #[arg(long)]
    coscheduling: bool,
    #[command(flatten)]
    kinds: super::kinds::Options,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kinds(#[from] super::kinds::Error),
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("{0} must hold PEM certificates and no private key, since all of it is published in the cluster")]
    NotCertificates(PathBuf),
    #[error("cannot render a configuration: {0}")]
    Render(String),
    #[error("cannot write to standard output: {0}")]
    Write(io::Error),
}

fn url(text: &str) -> Result<Endpoint, &'static str> {
    match text.parse::<http::Uri>() {
        Ok(uri) if uri.scheme_str() == Some("https") && uri.query().is_none() => {
            Ok(Endpoint::Url(text.trim_end_matches('/').into()))
        }
        _ => Err("expected https://HOST[:PORT], with no query"),
    }
}

fn service(text: &str) -> Result<Endpoint, &'static str> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok(Endpoint::Service { namespace: namespace.into(), name: name.into() })
        }
        _ => Err("expected a namespace and a name, as in muster-system/muster"),
    }
}

fn read_authority(file: PathBuf) -> Result<String, Error> {
    let authority = std::fs::read_to_string(&file).map_err(|error| Error::Read(file.clone(), error))?;
    if !authority.contains("BEGIN CERTIFICATE") || authority.contains("PRIVATE KEY") {
        return Err(Error::NotCertificates(file));
    }
    Ok(authority)
}

pub fn run(options: Options) -> Result<(), Error> {
    options.kinds.install()?;
    let endpoint = options.url.or(options.service).expect("clap requires one of the two");
    let authority = options.ca_file.map(read_authority).transpose()?;
    let configurations = registration::configurations(&endpoint, authority.as_deref(), options.coscheduling);
    let yaml = serde_saphyr::to_string_multiple(&configurations).map_err(|error| Error::Render(error.to_string()))?;
    match io::stdout().write_all(yaml.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Error::Write),
    }
}
