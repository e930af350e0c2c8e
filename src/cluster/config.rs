//! Finds the cluster, the credentials and the proxy, by kubectl's rules.

use std::env;
use std::net::IpAddr;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::kubeconfig::{Chosen, Overrides};

#[derive(Clone)]
pub struct Config {
    pub kube: kube::Config,
    pub proxy: Option<Intercept>,
    /// For a whole request, or for a watch to begin.
    pub request_timeout: Option<Duration>,
}

impl Config {
    /// Without any kubeconfig, it is the pod's service account, and no proxy.
    pub async fn load(overrides: &Overrides) -> Result<Self, String> {
        let read = overrides.read().map_err(|error| error.to_string())?;
        let (kube, proxy) = if read.clusters.is_empty() && overrides.allow_service_account() {
            let why = |error| format!("no kubeconfig names a cluster, and there is no service account ({error})");
            let own = kube::Config::incluster().map_err(why)?;
            let mut chosen = Chosen::of_pod(&own);
            chosen.amend(overrides)?;
            let mut kube = chosen.into_config().await?;
            // This one is read again when the authority is rotated.
            kube.root_cert_file = own.root_cert_file.filter(|_| !overrides.change_trust());
            (kube, None)
        } else {
            let mut chosen = Chosen::from(read, overrides)?;
            chosen.amend(overrides)?;
            let stated = chosen.cluster.proxy_url.clone().filter(|url| !url.is_empty());
            let kube = chosen.into_config().await?;
            let proxy = proxy(&kube.cluster_url, stated, |name| env::var(name).ok())?;
            (kube, proxy)
        };
        let mut config = Self { kube, proxy, request_timeout: overrides.request_timeout };
        config.kube.headers.push((USER_AGENT, HeaderValue::from_static(concat!("muster/", env!("CARGO_PKG_VERSION")))));
        Ok(config)
    }

    /// Where requests go, for a message. It holds no password.
    pub fn route(&self) -> String {
        let server = &self.kube.cluster_url;
        self.proxy.as_ref().map_or(server.to_string(), |proxy| format!("{server} through the proxy {}", proxy.uri()))
    }
}

/// The kubeconfig's `proxy-url` always applies. That of the environment leaves out loopback, and what `NO_PROXY` lists.
fn proxy(
    server: &Uri,
    stated: Option<String>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>, String> {
    let variable =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|value| !value.is_empty());
    let (name, port) = if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let is_exempt = || is_exempt(server, server.port_u16().unwrap_or(port), &variable("NO_PROXY").unwrap_or_default());
    let (source, url) = match (stated, variable(name)) {
        (Some(url), _) => ("proxy-url", url),
        (None, Some(url)) if !is_exempt() => (name, url),
        (None, _) => return Ok(None),
    };
    let found = Matcher::builder().all(url).build().intercept(server);
    let found = found.filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    found.map(Some).ok_or_else(|| format!("{source} must be an http, https or socks5 URL"))
}

fn is_exempt(server: &Uri, port: u16, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    // The matcher knows neither ports nor stars, which kubectl takes.
    let port = format!(":{port}");
    let entries = no_proxy.split(',').map(str::trim).map(|entry| entry.strip_suffix(&port).unwrap_or(entry));
    let entries = Vec::from_iter(entries.map(|entry| entry.trim_matches(['[', ']'])));
    let plain = Vec::from_iter(entries.iter().map(|entry| entry.trim_start_matches('*')).filter(|it| !it.is_empty()));
    host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        || entries.contains(&"*")
        || Matcher::builder().all("http://proxy").no(plain.join(",")).build().intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, stated: Option<&str>, variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let variable = |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).into());
        Ok(proxy(&server.parse().unwrap(), stated.map(Into::into), variable)?.map(|proxy| proxy.uri().to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("https://api.example.test:6443", "", false),
            ("https://api.example.test:6443", "other.test, example.test,", true),
            ("https://api.example.test:6443", "*.example.test", true),
            ("https://api.example.test:6443", "ample.test", false),
            ("https://api.example.test:6443", "api.example.test:6443", true),
            ("https://api.example.test:6443", "api.example.test:443", false),
            ("https://api.example.test", "api.example.test:443", true),
            ("https://192.0.2.7", "192.0.2.0/24", true),
            ("https://192.0.2.7", "*", true),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("https://127.0.0.1:6443", "", true),
            ("https://localhost:6443", "", true),
            ("http://api.example.test", "", true),
        ] {
            let proxy = chosen(server, None, &[("https_proxy", "proxy.test:3128"), ("NO_PROXY", no_proxy)]).unwrap();
            assert_eq!(proxy.as_deref(), (!is_direct).then_some("http://proxy.test:3128/"), "{server} {no_proxy}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_always_applies_and_an_unusable_one_is_named() {
        let variables = [("HTTPS_PROXY", "ftp://proxy.test"), ("NO_PROXY", "localhost")];
        let stated = chosen("https://localhost", Some("socks5://me:secret@proxy.test:1080"), &variables);
        assert_eq!(stated.unwrap().unwrap(), "socks5://proxy.test:1080/");
        assert!(chosen("https://api.example.test", None, &variables).unwrap_err().starts_with("HTTPS_PROXY must be"));
    }
}
