//! A cluster's temporary directory, which is removed however this process ends.
//!
//! Destructors do not run on a signal or for a static, so a janitor process does the removing. It
//! waits for the end of a pipe that this process and every server in the directory hold open.

use std::{
    fs,
    io::{self, PipeWriter},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};

const JANITOR: &str = r#"read -r _; if [ -e "$1/keep-logs" ]; then rm -rf "$1/state"; else rm -rf "$1"; fi"#;

pub(crate) struct Scratch {
    root: PathBuf,
    janitor: Child,
    in_use: Option<PipeWriter>,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let root =
            tempfile::Builder::new().prefix("muster-").permissions(fs::Permissions::from_mode(0o700)).tempdir()?.keep();
        let (released, in_use) = io::pipe()?;
        let janitor = Command::new("sh")
            .args(["-c", JANITOR, "muster-janitor"])
            .arg(&root)
            .stdin(released)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the terminal's Ctrl-C, which it has to outlive.
            .process_group(0)
            .spawn()
            .context("cannot run sh")?;
        let scratch = Self { root, janitor, in_use: Some(in_use) };
        fs::create_dir(scratch.root.join("state"))?;
        fs::create_dir(scratch.root.join("logs"))?;
        Ok(scratch)
    }

    /// A path for data and credentials, which are never kept.
    pub fn state(&self, name: &str) -> PathBuf {
        self.root.join("state").join(name)
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.root.join("logs").join(format!("{name}.log"))
    }

    /// Spares the logs, and returns a sentence that says where they are.
    pub fn keep_logs(&self) -> String {
        match fs::write(self.root.join("keep-logs"), "") {
            Ok(()) => format!("logs are kept in {}", self.root.join("logs").display()),
            Err(error) => format!("logs could not be kept: {error}"),
        }
    }

    /// The directory stays for as long as this is open in any process.
    pub fn hold(&self) -> Result<PipeWriter> {
        Ok(self.in_use.as_ref().context("the directory is gone")?.try_clone()?)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.keep_logs());
        }
        self.in_use = None;
        let _ = self.janitor.wait();
    }
}
