//! `muster webhooks`: prints the configurations that register the admission webhook.

use std::path::{Path, PathBuf};

use super::flags::KindFlags;
use super::process::Result;
use super::{files, output};
use crate::settings::Settings;
use crate::webhook::registration::{self, Endpoint};

/// The API server takes no larger object.
const MOST_MIB: u64 = 3;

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
    kinds: KindFlags,
}

fn url(text: &str) -> Result<Endpoint> {
    match text.parse::<http::Uri>() {
        Ok(uri) if uri.scheme_str() == Some("https") && uri.query().is_none() => {
            Ok(Endpoint::Url(text.trim_end_matches('/').into()))
        }
        _ => Err("expected https://HOST[:PORT], with no query".into()),
    }
}

fn service(text: &str) -> Result<Endpoint> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok(Endpoint::Service { namespace: namespace.into(), name: name.into() })
        }
        _ => Err("expected a namespace and a name, as in muster-system/muster".into()),
    }
}

fn read_authority(file: &Path) -> Result<String> {
    let authority = files::read(file, MOST_MIB)?;
    if !authority.contains("BEGIN CERTIFICATE") || authority.contains("PRIVATE KEY") {
        let rule = "must hold PEM certificates and no private key, since all of it is published in the cluster";
        return Err(format!("{} {rule}", file.display()).into());
    }
    Ok(authority)
}

pub fn run(Options { url, service, ca_file, coscheduling, kinds }: Options) -> Result {
    let settings = Settings { coscheduling, ..kinds.given()?.choices.settings()? };
    let endpoint = url.or(service).expect("clap requires one of the two");
    let authority = ca_file.as_deref().map(read_authority).transpose()?;
    let mut configurations = registration::configurations(&endpoint, authority.as_deref(), &settings);
    if let Some(namespaces) = settings.namespaces {
        configurations.iter_mut().for_each(|configuration| namespaces.confine(configuration));
    }
    output::print(serde_saphyr::to_string_multiple(&configurations)?).map(drop)
}
