//! Servers that cannot outlive this process, and ports for them to listen on.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::net::TcpSocket;

use crate::{scratch::Scratch, wait};

/// Becomes the server, leaving behind a subshell that kills their process group when standard
/// input closes. The kernel closes it when we end, even by SIGKILL. Descriptor 4 is the server's
/// hold on the scratch directory.
const TETHER: &str = r#"exec 3<&0 4>&1 </dev/null >&2
(read -r _ <&3; kill -s KILL 0) &
exec "$@" 3<&-"#;

/// A running server. Dropping it is `kill -9`.
pub struct Process {
    name: &'static str,
    child: Mutex<Child>,
    /// It has a hold on the scratch directory, so it must be dropped first.
    tethered: Mutex<Command>,
    scratch: Arc<Scratch>,
}

impl Process {
    /// Runs the program, arguments and variables of `command`, appending to the log `name`.
    pub(crate) fn spawn(name: &'static str, command: &Command, scratch: &Arc<Scratch>) -> Result<Self> {
        let log = File::options().create(true).append(true).open(scratch.log(name))?;
        let mut tethered = Command::new("sh");
        tethered
            .args(["-c", TETHER, name])
            .arg(command.get_program())
            .args(command.get_args())
            .envs(command.get_envs().filter_map(|(key, value)| Some((key, value?))))
            .stdin(Stdio::piped())
            .stdout(scratch.hold()?)
            .stderr(log)
            // The tether kills its whole group, so the group must hold nothing else.
            .process_group(0);
        let child = tethered.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, child: Mutex::new(child), tethered: Mutex::new(tethered), scratch: Arc::clone(scratch) })
    }

    /// `kill -9`, and the same command again.
    pub(crate) fn restart(&self) -> Result<()> {
        let mut child = self.child.lock().unwrap();
        child.kill()?;
        child.wait()?;
        *child = self.tethered.lock().unwrap().spawn().with_context(|| format!("cannot restart {}", self.name))?;
        Ok(())
    }

    /// Sends a signal such as `TERM` or `STOP`.
    pub fn signal(&self, signal: &str) -> Result<()> {
        // Once it has been waited for, its id may be someone else's.
        self.check()?;
        let sent = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, signal, &self.id().to_string()]).status()?;
        ensure!(sent.success(), "cannot send SIG{signal} to {}", self.name);
        Ok(())
    }

    pub fn wait_for_exit(&self) -> Result<ExitStatus> {
        wait::until(&format!("{} has exited", self.name), || Ok(self.child.lock().unwrap().try_wait()?))
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// Fails, with the last line of its log, if the server has exited.
    pub fn check(&self) -> Result<()> {
        let Some(status) = self.child.lock().unwrap().try_wait()? else {
            return Ok(());
        };
        let log = fs::read_to_string(self.scratch.log(self.name)).unwrap_or_default();
        bail!("{} ended ({status}): {}", self.name, log.lines().last().unwrap_or_default())
    }

    /// Polls `ready`, giving up early if the server exits.
    pub fn wait_until_ready(&self, mut ready: impl FnMut() -> bool) -> Result<()> {
        wait::until(&format!("{} is ready", self.name), || {
            self.check()?;
            Ok(ready().then_some(()))
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Distinct loopback ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let mut ports = [0; N];
    let mut held = Vec::new();
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}

/// A socket that is bound but does not listen keeps the kernel from handing its port to anyone else.
/// Only Linux lets a server listen beside it, so elsewhere the port is merely one that was free.
pub fn reserve_port() -> Result<(SocketAddr, Option<TcpSocket>)> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    Ok((socket.local_addr()?, cfg!(target_os = "linux").then_some(socket)))
}
