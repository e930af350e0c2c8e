//! Chooses a cluster and a user from the kubeconfig, and amends them by kubectl's flags.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use kube::config::{
    AuthInfo, Cluster, Context, KubeConfigOptions, Kubeconfig, KubeconfigError, NamedAuthInfo, NamedCluster,
    NamedContext,
};

/// What the command line says. Whatever is set wins over the kubeconfig.
#[derive(Default)]
pub struct Overrides {
    pub file: Option<PathBuf>,
    pub context_name: Option<String>,
    pub cluster_name: Option<String>,
    pub user_name: Option<String>,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub request_timeout: Option<Duration>,
}

pub(super) struct Chosen {
    pub cluster: Cluster,
    user: AuthInfo,
    namespace: Option<String>,
}

/// The files that `KUBECONFIG` lists, or else `~/.kube/config`. One that does not exist is passed over.
fn merged() -> Result<Kubeconfig, KubeconfigError> {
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

impl Overrides {
    pub fn read(&self) -> Result<Kubeconfig, KubeconfigError> {
        self.file.as_ref().map_or_else(merged, Kubeconfig::read_from)
    }

    /// A pod's token is for its own cluster, and is sent to no other.
    pub(super) fn allow_service_account(&self) -> bool {
        let names = [&self.context_name, &self.cluster_name, &self.user_name, &self.cluster.server];
        self.file.is_none() && names.iter().all(|name| name.is_none())
    }

    pub(super) fn change_trust(&self) -> bool {
        self.cluster.certificate_authority.is_some() || self.cluster.insecure_skip_tls_verify == Some(true)
    }
}

impl Chosen {
    pub fn of_pod(own: &kube::Config) -> Self {
        let cluster = Cluster {
            server: Some(own.cluster_url.to_string()),
            certificate_authority: own.root_cert_file.as_ref().map(|file| file.display().to_string()),
            ..Cluster::default()
        };
        Self { cluster, user: own.auth_info.clone(), namespace: Some(own.default_namespace.clone()) }
    }

    /// A name that a flag gives must exist. With `--server`, nothing else has to.
    pub fn from(read: Kubeconfig, flags: &Overrides) -> Result<Self, String> {
        fn find<T>(
            what: &str,
            all: impl IntoIterator<Item = (String, Option<T>)>,
            name: Option<&String>,
            is_needed: bool,
        ) -> Result<Option<T>, String> {
            let Some(name) = name else { return Ok(None) };
            let found = all.into_iter().find(|(own, _)| own == name).and_then(|(_, found)| found);
            if found.is_none() && is_needed { Err(format!("the kubeconfig has no {what} {name:?}")) } else { Ok(found) }
        }
        let contexts = read.contexts.into_iter().map(|it| (it.name, it.context));
        let name = flags.context_name.as_ref().or(read.current_context.as_ref()).filter(|name| !name.is_empty());
        let context: Context = find("context", contexts, name, true)?.unwrap_or_default();

        let clusters = read.clusters.into_iter().map(|it| (it.name, it.cluster));
        let name = flags.cluster_name.as_ref().or(Some(&context.cluster)).filter(|name| !name.is_empty());
        let cluster = find("cluster", clusters, name, flags.cluster_name.is_some() || flags.cluster.server.is_none())?;
        if cluster.is_none() && flags.cluster.server.is_none() {
            return Err("the kubeconfig has no current context that names a cluster".into());
        }

        let users = read.auth_infos.into_iter().map(|it| (it.name, Some(it.auth_info.unwrap_or_default())));
        let user = find("user", users, flags.user_name.as_ref().or(context.user.as_ref()), flags.user_name.is_some())?;
        Ok(Self { cluster: cluster.unwrap_or_default(), user: user.unwrap_or_default(), namespace: context.namespace })
    }

    pub fn amend(&mut self, flags: &Overrides) -> Result<(), String> {
        self.amend_user(flags.user.clone())?;
        let (cluster, stated) = (&mut self.cluster, flags.cluster.clone());
        if flags.change_trust() {
            if stated.certificate_authority.is_some() && stated.insecure_skip_tls_verify == Some(true) {
                return Err("--certificate-authority and --insecure-skip-tls-verify contradict each other".into());
            }
            cluster.certificate_authority_data = None;
            cluster.certificate_authority = stated.certificate_authority;
            cluster.insecure_skip_tls_verify = stated.insecure_skip_tls_verify;
        }
        if stated.server.is_some() || stated.tls_server_name.is_some() {
            cluster.tls_server_name = stated.tls_server_name;
        }
        let Some(server) = stated.server else { return Ok(()) };
        let server = if server.contains("://") { server } else { format!("http://{server}") };
        match server.split("://").next().unwrap_or_default().to_lowercase().as_str() {
            "https" => {}
            // Credentials are not sent in the clear. `kubectl proxy` adds its own.
            "http" => {
                let all = std::mem::take(&mut self.user);
                impersonate(&mut self.user, all);
            }
            _ => return Err("--server must be an http or https URL".into()),
        }
        cluster.server = Some(server);
        Ok(())
    }

    fn amend_user(&mut self, mut stated: AuthInfo) -> Result<(), String> {
        let user = &mut self.user;
        if stated.token.is_some() || stated.username.is_some() || stated.client_certificate.is_some() {
            // Neither is asked for credentials that are at hand.
            (user.exec, user.auth_provider) = (None, None);
        }
        if let Some(token) = stated.token.take() {
            (user.token, user.token_file) = (Some(token), None);
        }
        if let Some(file) = stated.client_certificate.take() {
            (user.client_certificate, user.client_certificate_data) = (Some(file), None);
        }
        if let Some(file) = stated.client_key.take() {
            (user.client_key, user.client_key_data) = (Some(file), None);
        }
        user.username = stated.username.take().or(user.username.take());
        user.password = stated.password.take().or(user.password.take());
        impersonate(user, stated);

        let has_details = user.impersonate_uid.is_some()
            || user.impersonate_groups.iter().flatten().next().is_some()
            || user.impersonate_user_extra.iter().flatten().next().is_some();
        if has_details && user.impersonate.is_none() {
            Err("--as-group, --as-uid and --as-user-extra need --as".into())
        } else if user.token.is_some() && (user.username.is_some() || user.password.is_some()) {
            Err("there is both a token and a user name with a password".into())
        } else {
            Ok(())
        }
    }

    pub async fn into_config(self) -> Result<kube::Config, String> {
        let name = || "chosen".to_owned();
        let context = Context { cluster: name(), user: Some(name()), namespace: self.namespace, ..Context::default() };
        let only = Kubeconfig {
            clusters: vec![NamedCluster { name: name(), cluster: Some(self.cluster), ..Default::default() }],
            auth_infos: vec![NamedAuthInfo { name: name(), auth_info: Some(self.user), ..Default::default() }],
            contexts: vec![NamedContext { name: name(), context: Some(context), ..Default::default() }],
            current_context: Some(name()),
            ..Kubeconfig::default()
        };
        let config = kube::Config::from_custom_kubeconfig(only, &KubeConfigOptions::default()).await;
        config.map_err(|error| error.to_string())
    }
}

fn impersonate(user: &mut AuthInfo, stated: AuthInfo) {
    user.impersonate = stated.impersonate.or(user.impersonate.take());
    user.impersonate_uid = stated.impersonate_uid.or(user.impersonate_uid.take());
    user.impersonate_groups = stated.impersonate_groups.or(user.impersonate_groups.take());
    for (key, values) in stated.impersonate_user_extra.into_iter().flatten() {
        user.impersonate_user_extra.get_or_insert_default().insert(key, values);
    }
}
