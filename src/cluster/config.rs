//! Finds the cluster, the credentials and the proxy, by kubectl's rules.

use std::env;
use std::net::IpAddr;
use std::path::Path;

use http::header::USER_AGENT;
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

#[derive(Clone)]
pub struct Config {
    pub kube: kube::Config,
    pub proxy: Option<Intercept>,
}

/// The files that `KUBECONFIG` lists, or else `~/.kube/config`. One that does not exist is passed over.
pub fn kubeconfig() -> Result<Kubeconfig, KubeconfigError> {
    let files = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.iter().filter(|file| !matches!(file.try_exists(), Ok(false))).try_fold(Kubeconfig::default(), |all, file| {
        let mut next = Kubeconfig::read_from(file)?;
        next.current_context.take_if(|name| name.is_empty());
        all.merge(next)
    })
}

impl Config {
    /// Without any kubeconfig, it is the pod's service account, and no proxy.
    pub async fn load(file: Option<&Path>, context: Option<&str>) -> Result<Self, String> {
        let read = file.map_or_else(kubeconfig, Kubeconfig::read_from).map_err(|error| error.to_string())?;
        let mut config = if read.clusters.is_empty() && file.is_none() && context.is_none() {
            let kube = kube::Config::incluster();
            let why = |error| format!("no kubeconfig names a cluster, and there is no service account ({error})");
            Self { kube: kube.map_err(why)?, proxy: None }
        } else {
            let stated = stated_proxy(&read, context);
            let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
            let kube = kube::Config::from_custom_kubeconfig(read, &options).await.map_err(|error| error.to_string())?;
            Self { proxy: proxy(&kube.cluster_url, stated, |name| env::var(name).ok())?, kube }
        };
        config.kube.headers.push((USER_AGENT, HeaderValue::from_static(concat!("muster/", env!("CARGO_PKG_VERSION")))));
        Ok(config)
    }

    /// Where requests go, for a message. It holds no password.
    pub fn route(&self) -> String {
        let server = &self.kube.cluster_url;
        self.proxy.as_ref().map_or(server.to_string(), |proxy| format!("{server} through the proxy {}", proxy.uri()))
    }
}

fn stated_proxy(read: &Kubeconfig, context: Option<&str>) -> Option<String> {
    let name = context.or(read.current_context.as_deref())?;
    let context = read.contexts.iter().find(|context| context.name == name)?.context.as_ref()?;
    let cluster = read.clusters.iter().find(|cluster| cluster.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.clone().filter(|url| !url.is_empty())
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
