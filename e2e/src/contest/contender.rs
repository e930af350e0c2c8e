//! A controller to measure: its control plane, and how it is started.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result};
use clap::Args;

use crate::{ApiServer, Operator, Process, checkout, free_ports};

#[derive(Args)]
pub struct PeerOptions {
    /// Another controller, as one command for `sh`. It is given KUBECONFIG, free ports in PORT1 to PORT4, and
    /// FAIR_SHARING=true where it is to share fairly
    #[arg(long, value_name = "COMMAND", requires = "peer_crds")]
    peer: Option<String>,
    /// The directory of the peer's CRDs
    #[arg(long, value_name = "DIR", requires = "peer")]
    peer_crds: Option<PathBuf>,
    /// What the report calls the peer
    #[arg(long, value_name = "NAME", default_value = "peer")]
    peer_name: String,
}

pub struct Contender {
    pub name: String,
    crds: PathBuf,
    program: Program,
}

enum Program {
    Muster { binary: PathBuf, flags: Vec<String> },
    Peer { line: String },
}

impl Contender {
    pub fn muster(flags: &[String]) -> Result<Self> {
        let program = Program::Muster { binary: Operator::binary()?, flags: flags.to_vec() };
        Ok(Self { name: "Muster".into(), crds: checkout().join("crds"), program })
    }

    pub fn peer(options: &PeerOptions) -> Result<Option<Self>> {
        let Some((line, crds)) = options.peer.clone().zip(options.peer_crds.as_ref()) else { return Ok(None) };
        let crds = crds.canonicalize().with_context(|| format!("cannot find --peer-crds {}", crds.display()))?;
        Ok(Some(Self { name: options.peer_name.clone(), crds, program: Program::Peer { line } }))
    }

    pub fn is_muster(&self) -> bool {
        matches!(self.program, Program::Muster { .. })
    }

    /// An API server whose Nodes are ready as they are created, with no controller to lift a taint.
    pub fn server() -> Result<ApiServer> {
        ApiServer::start_with(&["--disable-admission-plugins=TaintNodesByCondition"])
    }

    pub fn install_crds(&self, server: &ApiServer) -> Result<()> {
        // A large CRD does not fit the annotation that `kubectl apply` adds.
        let created = server.kubectl(&["create".as_ref(), "-oname".as_ref(), "-f".as_ref(), self.crds.as_os_str()])?;
        server.kubectl(&["wait", "--for=condition=Established", "crd", "--all"])?;
        // The server sets up a kind's cache at the first request for it, and answers 429 meanwhile.
        let kinds: Vec<_> = created.lines().filter_map(|line| Some(line.split_once('/')?.1)).collect();
        server.kubectl(&["get", &kinds.join(",")]).map(drop)
    }

    /// Returns at once, because starting up is part of what is measured.
    pub fn start(&self, server: &ApiServer, shares_fairly: bool) -> Result<Process> {
        let ports: [u16; 4] = free_ports()?;
        let mut command;
        match &self.program {
            Program::Muster { binary, flags } => {
                command = Command::new(binary);
                command.args(["run", "--leader-elect=false", &format!("--http-address=127.0.0.1:{}", ports[0])]);
                command.args(flags).args(shares_fairly.then_some("--fair-sharing"));
            }
            Program::Peer { line } => {
                command = Command::new("sh");
                // Without `exec`, the process that is measured would be the shell.
                command.args(["-c", &format!("exec {line}")]);
                command.envs((1..).zip(ports).map(|(number, port)| (format!("PORT{number}"), port.to_string())));
                command.env("FAIR_SHARING", if shares_fairly { "true" } else { "" });
            }
        }
        server.spawn("controller", command.env("KUBECONFIG", server.operator_kubeconfig()))
    }
}
