//! The `muster` binary, run against a local API server as a user would run it.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    ApiServer, Client,
    process::{Process, free_ports},
};

/// A running `muster run`. Dropping it is `kill -9`.
pub struct Operator {
    process: Process,
    http: Client,
}

impl Operator {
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
        let [port] = free_ports()?;
        let mut command = Command::new(Self::binary()?);
        command
            .env("KUBECONFIG", server.operator_kubeconfig())
            .args(["run", "--leader-elect=false", &format!("--http-address=127.0.0.1:{port}")])
            .args(flags);
        let operator =
            Self { process: Process::spawn("muster", &command, &server.scratch)?, http: Client::plain(port)? };
        operator.process.wait_until_ready(|| operator.answers("/readyz")).with_context(|| server.keep_logs())?;
        Ok(operator)
    }

    /// Whether a GET of `path` on its HTTP address succeeds.
    pub fn answers(&self, path: &str) -> bool {
        self.http.answers(path)
    }

    /// Fails if Muster has exited.
    pub fn check(&self) -> Result<()> {
        self.process.check()
    }
}
