//! A whole local cluster: an API server, the stock controllers and scheduler, and simulated nodes.

use std::{path::Path, process::Command};

use anyhow::{Context, Result};

use crate::{
    ApiServer, Client,
    kubelet::{Kubelets, Node},
    process::Process,
    programs::Programs,
};

/// Dropping it ends its processes and removes its data. So does the end of this process.
pub struct Cluster {
    kubelets: Kubelets,
    controllers: [Process; 2],
    server: ApiServer,
}

impl Cluster {
    /// Starts a cluster with the CRDs of a directory, and returns once its nodes take pods.
    pub fn start(crds: Option<&Path>, nodes: &[Node]) -> Result<Self> {
        Self::start_with(&[], crds, nodes)
    }

    /// Gives kube-apiserver further flags. Feature gates go to the controllers too.
    pub fn start_with(flags: &[&str], crds: Option<&Path>, nodes: &[Node]) -> Result<Self> {
        let server = ApiServer::start_with(flags)?;
        let populate = || -> Result<_> {
            // The garbage collector looks for new kinds only every 30 s, so these come first.
            if let Some(crds) = crds {
                server.install_crds(crds)?;
            }
            let gates = Vec::from_iter(flags.iter().copied().filter(|flag| flag.starts_with("--feature-gates")));
            let start = |name| start_controller(&server, name, &gates);
            let controllers = [start("kube-controller-manager")?, start("kube-scheduler")?];
            let kubelets = Kubelets::start(server.client());
            kubelets.register(nodes)?;
            controllers[0].wait_until_ready(|| kubelets.take_pods(nodes))?;
            Ok((controllers, kubelets))
        };
        let (controllers, kubelets) = populate().with_context(|| server.keep_logs())?;
        Ok(Self { kubelets, controllers, server })
    }

    /// The flag that turns on those features of dynamic resource allocation that this release has gates for.
    pub fn device_gates() -> Result<String> {
        let help = Command::new(Programs::find()?.path("kube-scheduler")?).arg("--help").output()?.stdout;
        let gates = ["DRAExtendedResource", "DRAPartitionableDevices"].map(|it| format!("{it}=true"));
        let known = gates.into_iter().filter(|gate| String::from_utf8_lossy(&help).contains(gate));
        Ok(format!("--feature-gates={}", Vec::from_iter(known).join(",")))
    }

    pub fn server(&self) -> &ApiServer {
        &self.server
    }

    pub fn client(&self) -> &Client {
        self.server.client()
    }

    /// Adds nodes, and returns once those that are switched on are ready.
    pub fn add_nodes(&self, nodes: &[Node]) -> Result<()> {
        self.kubelets.add(nodes)
    }

    /// Starts the kubelet of a node that was added [switched off](Node::switched_off), or has been since.
    pub fn switch_on(&self, node: &str) {
        self.kubelets.switch_on(node);
    }

    /// Kills a node's kubelet. The node is unreachable and its pods are not ready. Those that are deleted stay
    /// Terminating. Kubernetes deletes them itself after five minutes, unless they tolerate that for less.
    pub fn switch_off(&self, node: &str) -> Result<()> {
        self.kubelets.switch_off(node)
    }

    /// Stops a node's kubelet and deletes the Node.
    pub fn remove_node(&self, node: &str) -> Result<()> {
        self.kubelets.remove(node)
    }

    /// Fails if any program of the control plane has exited.
    pub fn check(&self) -> Result<()> {
        self.server.check()?;
        self.controllers.iter().try_for_each(Process::check)
    }
}

fn start_controller(server: &ApiServer, name: &'static str, flags: &[&str]) -> Result<Process> {
    let mut command = Command::new(server.programs.path(name)?);
    command.arg("--kubeconfig").arg(server.kubeconfig()).args([
        "--leader-elect=false",
        "--secure-port=0",
        // The default limits would make these, not Muster, the slow part.
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
    ]);
    Process::spawn(name, command.args(flags), &server.scratch)
}
