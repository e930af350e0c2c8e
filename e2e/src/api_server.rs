//! etcd and kube-apiserver on loopback, with their credentials and an audit log of Muster's writes.

use std::{
    ffi::OsStr,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::{
    Client, View, kinds,
    process::{Process, reserve_port},
    programs::Programs,
    scratch::Scratch,
    wait,
};

const ADMIN: &str = "admin";
/// Muster has a user of its own so that the audit log can tell its writes from the rest.
const OPERATOR: &str = "muster";
const CERTIFICATE: &str = "apiserver.crt";
const KEY: &str = "apiserver.key";

/// An API server with no controllers. Dropping it ends its processes and removes its data.
pub struct ApiServer {
    client: Client,
    processes: [Process; 2],
    /// Where Muster serves its webhook. A registration names it, so it outlasts each Muster.
    pub(crate) webhook_address: SocketAddr,
    pub(crate) etcd_port: u16,
    /// The webhook's port and its own, which must still be free after a restart.
    _reserved: [Option<TcpSocket>; 2],
    pub(crate) programs: Programs,
    pub(crate) scratch: Arc<Scratch>,
}

/// A write that Muster sent, whether or not it was accepted or changed anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditedWrite {
    pub verb: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl ApiServer {
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    /// Gives kube-apiserver further flags.
    pub fn start_with(flags: &[&str]) -> Result<Self> {
        let programs = Programs::find()?;
        let scratch = Arc::new(Scratch::new()?);
        Self::start_in(programs, Arc::clone(&scratch), flags).with_context(|| scratch.keep_logs())
    }

    fn start_in(programs: Programs, scratch: Arc<Scratch>, flags: &[&str]) -> Result<Self> {
        let (address, own_port) = reserve_port()?;
        let etcd_ports = [reserve_port()?, reserve_port()?];
        let (port, [etcd_port, peer_port]) = (address.port(), etcd_ports.each_ref().map(|(at, _)| at.port()));
        let etcd = start_etcd(&programs, &scratch, etcd_port, peer_port)?;
        write_credentials(&scratch, port)?;
        fs::write(scratch.state("audit.json"), audit_policy().to_string())?;

        let file = |flag: &str, name: &str| format!("--{flag}={}", scratch.state(name).display());
        let mut command = Command::new(programs.path("kube-apiserver")?);
        command.args([
            &format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // The default reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--authorization-mode=RBAC",
            &file("cert-dir", ""),
            &file("token-auth-file", "tokens.csv"),
            // The server makes its TLS key before it reads these, which saves us making another.
            &file("service-account-key-file", KEY),
            &file("service-account-signing-key-file", KEY),
            "--service-account-issuer=https://kubernetes.default.svc",
            &file("audit-policy-file", "audit.json"),
            &format!("--audit-log-path={}", scratch.log("audit").display()),
        ]);
        let server = Process::spawn("kube-apiserver", command.args(flags), &scratch)?;

        // A client cannot be built until the server has written its certificate.
        let connect = || Client::from_kubeconfig(&kubeconfig_of(&scratch, ADMIN));
        server.wait_until_ready(|| connect().is_ok_and(|client| client.answers("/readyz")))?;
        let (webhook_address, webhook_port) = reserve_port()?;
        let (processes, _reserved) = ([server, etcd], [webhook_port, own_port]);
        Ok(Self { client: connect()?, processes, webhook_address, etcd_port, _reserved, programs, scratch })
    }

    /// Kills kube-apiserver, starts it again on the same etcd, and waits until it is ready.
    pub fn restart(&self) -> Result<()> {
        let [server, _etcd] = &self.processes;
        server.restart()?;
        server.wait_until_ready(|| self.client.answers("/readyz"))
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        kubeconfig_of(&self.scratch, ADMIN)
    }

    pub fn operator_kubeconfig(&self) -> PathBuf {
        kubeconfig_of(&self.scratch, OPERATOR)
    }

    /// The paths of a certificate for 127.0.0.1 and of its key.
    pub(crate) fn tls_identity(&self) -> (PathBuf, PathBuf) {
        (self.scratch.state(CERTIFICATE), self.scratch.state(KEY))
    }

    pub fn kubectl_path(&self) -> Result<PathBuf> {
        self.programs.path("kubectl")
    }

    /// Runs kubectl from the top of the checkout, and returns what it printed.
    pub fn kubectl(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        let output = Command::new(self.kubectl_path()?)
            .current_dir(crate::checkout())
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.scratch.state("kubectl"))
            .args(args)
            .output()
            .context("cannot run kubectl")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "kubectl failed: {}", complaint.trim());
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Applies a directory of CRDs and waits until they are served.
    pub fn install_crds(&self, directory: &Path) -> Result<()> {
        self.kubectl(&["apply".as_ref(), "-f".as_ref(), directory.as_os_str()])?;
        let crds = self.client.of(kinds::CRD, "");
        wait::until("the CRDs are served", || {
            Ok(crds.list("")?.iter().all(|crd| crd.shows("Established=True")).then_some(()))
        })
    }

    /// Runs a program beside the server. Its standard error goes to the log `name`.
    pub fn spawn(&self, name: &'static str, command: &Command) -> Result<Process> {
        Process::spawn(name, command, &self.scratch)
    }

    /// What a program that was spawned under this name has logged so far.
    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.scratch.log(name)).unwrap_or_default()
    }

    /// The process ids of kube-apiserver and of etcd.
    pub fn process_ids(&self) -> [u32; 2] {
        self.processes.each_ref().map(Process::id)
    }

    /// Every write that Muster has sent so far.
    pub fn operator_writes(&self) -> Result<Vec<AuditedWrite>> {
        let log = fs::read_to_string(self.scratch.log("audit"))?;
        // The last line may be half written.
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines
            .map(|line| {
                let entry: Value = serde_json::from_str(line)?;
                Ok(AuditedWrite {
                    verb: entry.text("/verb").into(),
                    resource: entry.text("/objectRef/resource").into(),
                    namespace: entry.text("/objectRef/namespace").into(),
                    name: entry.text("/objectRef/name").into(),
                })
            })
            .collect()
    }

    /// Spares the logs from the cleanup, and returns a sentence that says where they are.
    pub fn keep_logs(&self) -> String {
        self.scratch.keep_logs()
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.processes.iter().try_for_each(Process::check)
    }
}

fn start_etcd(programs: &Programs, scratch: &Arc<Scratch>, port: u16, peer_port: u16) -> Result<Process> {
    let program = programs.path("etcd")?;
    let url = format!("http://127.0.0.1:{port}");
    let peer_url = format!("http://127.0.0.1:{peer_port}");
    let mut command = Command::new(&program);
    command.args([
        format!("--data-dir={}", scratch.state("etcd").display()),
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer_url}"),
        format!("--initial-advertise-peer-urls={peer_url}"),
        format!("--initial-cluster=default={peer_url}"),
    ]);

    // The data is thrown away, so syncing it only costs time. Old releases lack the flag.
    const NO_FSYNC: &str = "--unsafe-no-fsync";
    let help = Command::new(&program).arg("--help").output().context("cannot run etcd")?;
    if String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains(NO_FSYNC) {
        command.arg(NO_FSYNC);
    }

    let etcd = Process::spawn("etcd", &command, scratch)?;
    let client = Client::plain(port)?;
    etcd.wait_until_ready(|| client.answers("/health"))?;
    Ok(etcd)
}

fn kubeconfig_of(scratch: &Scratch, user: &str) -> PathBuf {
    scratch.state(&format!("{user}.kubeconfig"))
}

fn write_credentials(scratch: &Scratch, port: u16) -> Result<()> {
    let mut tokens = String::new();
    for user in [ADMIN, OPERATOR] {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        let token = format!("{:032x}", u128::from_ne_bytes(secret));
        tokens += &format!("{token},{user},{user},system:masters\n");
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority": scratch.state(CERTIFICATE),
            }}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
            "current-context": "local",
        });
        fs::write(kubeconfig_of(scratch, user), format!("{kubeconfig:#}"))?;
    }
    Ok(fs::write(scratch.state("tokens.csv"), tokens)?)
}

fn audit_policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{
            "level": "Metadata",
            "users": [OPERATOR],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        }],
    })
}
