//! A controller to measure: how it is started, and which CRDs it needs.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result};
use muster_e2e::{ApiServer, Operator, Process, checkout, free_ports};

use crate::options::Options;

pub struct Contender {
    pub name: String,
    pub crds: PathBuf,
    program: Program,
}

enum Program {
    Muster { binary: PathBuf, flags: Vec<String> },
    Peer { line: String },
}

impl Contender {
    pub fn muster(options: &Options) -> Result<Self> {
        let program = Program::Muster { binary: Operator::binary()?, flags: options.muster_flag.clone() };
        Ok(Self { name: "Muster".into(), crds: checkout().join("crds"), program })
    }

    pub fn peer(options: &Options) -> Result<Option<Self>> {
        let Some((line, crds)) = options.peer.clone().zip(options.peer_crds.as_ref()) else { return Ok(None) };
        let crds = crds.canonicalize().with_context(|| format!("cannot find --peer-crds {}", crds.display()))?;
        Ok(Some(Self { name: options.peer_name.clone(), crds, program: Program::Peer { line } }))
    }

    pub fn is_muster(&self) -> bool {
        matches!(self.program, Program::Muster { .. })
    }

    /// Returns at once, because starting up is part of what is measured.
    pub fn start(&self, server: &ApiServer) -> Result<Process> {
        let ports: [u16; 4] = free_ports()?;
        let mut command;
        match &self.program {
            Program::Muster { binary, flags } => {
                command = Command::new(binary);
                command.args(["run", "--leader-elect=false", &format!("--http-address=127.0.0.1:{}", ports[0])]);
                command.args(flags);
            }
            Program::Peer { line } => {
                command = Command::new("sh");
                // Without `exec`, the process that is measured would be the shell.
                command.args(["-c", &format!("exec {line}")]);
                command.envs((1..).zip(ports).map(|(number, port)| (format!("PORT{number}"), port.to_string())));
            }
        }
        server.spawn("controller", command.env("KUBECONFIG", server.operator_kubeconfig()))
    }
}
