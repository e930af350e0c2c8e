//! The `muster` binary, run against a local API server as a user would run it.

use std::{
    env, fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    ApiServer, Client, View, kinds,
    process::{Process, reserve_port},
    wait,
};

/// A running `muster run`. Dropping it is `kill -9`.
pub struct Operator {
    pub(crate) process: Process,
    http: Client,
}

impl Operator {
    /// The label of a namespace that [`Self::register_webhook`] leaves out.
    pub const NO_WEBHOOK: &str = "e2e.muster.dev/no-webhook";

    /// `MUSTER_BIN`, or else the binary that Cargo built beside the running one.
    pub fn binary() -> Result<PathBuf> {
        let path = match env::var_os("MUSTER_BIN") {
            Some(path) => PathBuf::from(path),
            None => {
                let this = env::current_exe()?;
                let profile = this.ancestors().skip(1).find(|dir| !dir.ends_with("deps"));
                profile.context("this program is in no directory")?.join("muster")
            }
        };
        ensure!(path.is_file(), "{} is missing: run `cargo build`, or set MUSTER_BIN", path.display());
        Ok(path)
    }

    /// Starts Muster with extra `flags`, and waits until it reports ready.
    pub fn start(server: &ApiServer, flags: &[&str]) -> Result<Self> {
        Self::start_through(server, &server.operator_kubeconfig(), flags)
    }

    /// The same with another kubeconfig, such as that of a proxy.
    pub fn start_through(server: &ApiServer, kubeconfig: &Path, flags: &[&str]) -> Result<Self> {
        let flags = [&["--leader-elect=false"], flags].concat();
        Self::launch(server, "muster", kubeconfig, server.webhook_address, &flags)
    }

    pub(crate) fn launch(
        server: &ApiServer,
        log: &'static str,
        kubeconfig: &Path,
        webhook: SocketAddr,
        flags: &[&str],
    ) -> Result<Self> {
        let (address, _reserved) = reserve_port()?;
        let (certificate, key) = server.tls_identity();
        fs::copy(certificate, server.scratch.state("tls.crt"))?;
        fs::copy(key, server.scratch.state("tls.key"))?;
        let mut command = Command::new(Self::binary()?);
        command
            .env("KUBECONFIG", kubeconfig)
            .args(["run", &format!("--http-address={address}")])
            .arg(format!("--webhook-address={webhook}"))
            .arg(format!("--webhook-cert-dir={}", server.scratch.state("").display()))
            .args(flags);
        let operator =
            Self { process: Process::spawn(log, &command, &server.scratch)?, http: Client::plain(address.port())? };
        operator.process.wait_until_ready(|| operator.answers("/readyz")).with_context(|| server.keep_logs())?;
        Ok(operator)
    }

    /// The two configurations that `muster webhooks` prints, with [`Self::NO_WEBHOOK`] added.
    pub fn webhook_configurations(flags: &[&str]) -> Result<Vec<Value>> {
        let printed = Command::new(Self::binary()?).args(["webhooks", "--coscheduling"]).args(flags).output()?;
        ensure!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
        let mut configurations: Vec<Value> = serde_saphyr::from_multiple(str::from_utf8(&printed.stdout)?)?;
        for webhook in configurations.iter_mut().filter_map(|one| one["webhooks"].as_array_mut()).flatten() {
            webhook["namespaceSelector"]["matchExpressions"] =
                json!([{"key": Self::NO_WEBHOOK, "operator": "DoesNotExist"}]);
        }
        Ok(configurations)
    }

    /// Applies them, and waits until they are in force. Muster need not be running.
    pub fn register_webhook(server: &ApiServer, flags: &[&str]) -> Result<()> {
        let url = format!("--url=https://{}", server.webhook_address);
        let authority = format!("--ca-file={}", server.tls_identity().0.display());
        let configurations = Self::webhook_configurations(&[&[&*url, &authority], flags].concat())?;
        let file = server.scratch.state("webhooks.json");
        fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": configurations}).to_string())?;
        server.kubectl(&["apply".as_ref(), "-f".as_ref(), file.as_os_str()])?;
        wait::until("the webhook is in force", || Ok(Self::webhook_covers(server.client(), "default")?.then_some(())))
    }

    /// Whether the API server puts the labelled Jobs of a namespace to the webhook.
    pub fn webhook_covers(client: &Client, namespace: &str) -> Result<bool> {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]});
        let probe = json!({
            "metadata": {"generateName": "probe-", "labels": {"kueue.x-k8s.io/queue-name": "probe"}},
            "spec": {"template": {"spec": pod}},
        });
        match client.of(kinds::JOB, namespace).dry_run(probe) {
            Err(error) if error.to_string().contains("failed calling webhook") => Ok(true),
            job => Ok(job?.at("/spec/suspend") == true),
        }
    }

    /// Whether a GET of `path` on its HTTP address succeeds.
    pub fn answers(&self, path: &str) -> bool {
        self.http.answers(path)
    }

    /// The page at `path` on its HTTP address.
    pub fn fetch(&self, path: &str) -> Result<String> {
        self.http.fetch(path)
    }

    /// Fails if Muster has exited.
    pub fn check(&self) -> Result<()> {
        self.process.check()
    }
}
