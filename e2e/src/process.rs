//! Servers that cannot outlive this process, and ports for them to listen on.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, bail};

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
    scratch: Arc<Scratch>,
}

impl Process {
    /// Runs the program, arguments and variables of `command`, appending to the log `name`.
    pub(crate) fn spawn(name: &'static str, command: &Command, scratch: &Arc<Scratch>) -> Result<Self> {
        let log = File::options().create(true).append(true).open(scratch.log(name))?;
        let child = Command::new("sh")
            .args(["-c", TETHER, name])
            .arg(command.get_program())
            .args(command.get_args())
            .envs(command.get_envs().filter_map(|(key, value)| Some((key, value?))))
            .stdin(Stdio::piped())
            .stdout(scratch.hold()?)
            .stderr(log)
            // The tether kills its whole group, so the group must hold nothing else.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, child: Mutex::new(child), scratch: Arc::clone(scratch) })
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
