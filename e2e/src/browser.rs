//! One page of a headless Chromium, driven through the DevTools protocol over a pair of pipes.
//!
//! Chromium ends when the pipes close, so it cannot outlive this process.

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{View, wait};

/// It reads commands from descriptor 3, and answers on 4.
const PIPES: &str = r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#;
const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    events: Vec<Value>,
    session: Option<String>,
    serial: u64,
    profile: TempDir,
}

impl Browser {
    /// Starts the program that `CHROMIUM` names, or else `chromium` from `PATH`, with a window of this size.
    pub fn start(width: u32, height: u32) -> Result<Self> {
        let profile = tempfile::tempdir()?;
        let is_root = profile.path().metadata()?.uid() == 0;
        let mut child = Command::new("sh")
            .args(["-c", PIPES, "sh"])
            .arg(env::var_os("CHROMIUM").unwrap_or("chromium".into()))
            .args(FLAGS)
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(profile.path().join("log"))?)
            .spawn()?;
        let (answers, (sender, messages)) = (child.stdout.take().context("no pipe")?, mpsc::channel());
        thread::spawn(move || {
            let mut all = BufReader::new(answers).split(0).map_while(|text| serde_json::from_slice(&text.ok()?).ok());
            all.try_for_each(|message: Value| sender.send(message))
        });
        let mut browser = Self { child, messages, events: Vec::new(), session: None, serial: 0, profile };
        let page = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let page = page.context("Chromium did not start: install it, or set CHROMIUM to its path")?;
        let attached = browser.call("Target.attachToTarget", json!({"targetId": page["targetId"], "flatten": true}))?;
        browser.session = Some(attached.text("/sessionId").into());
        for domain in ["Network", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}))?;
        }
        browser.resize(width, height)?;
        Ok(browser)
    }

    /// Any method of the DevTools protocol.
    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.serial += 1;
        let mut command = json!({"id": self.serial, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = json!(session);
        }
        self.child.stdin.as_mut().context("no pipe")?.write_all(format!("{command}\0").as_bytes())?;
        loop {
            let Ok(mut message) = self.messages.recv_timeout(wait::PATIENCE) else {
                let log = fs::read_to_string(self.profile.path().join("log"))?;
                bail!("no answer to {method}: {}", log.lines().last().unwrap_or_default());
            };
            if message["id"] == self.serial {
                ensure!(message["error"].is_null(), "{method} failed: {}", message["error"]);
                return Ok(message["result"].take());
            }
            self.events.push(message);
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics).map(drop)
    }

    /// Returns once the page has loaded.
    pub fn open(&mut self, url: &str) -> Result<()> {
        let opened = self.call("Page.navigate", json!({"url": url}))?;
        ensure!(opened["errorText"].is_null(), "cannot open {url}: {}", opened["errorText"]);
        self.until("location.href != 'about:blank' && document.readyState == 'complete'").map(drop)
    }

    /// The value of a JavaScript expression.
    pub fn eval(&mut self, expression: &str) -> Result<Value> {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut outcome = self.call("Runtime.evaluate", params)?;
        ensure!(outcome["exceptionDetails"].is_null(), "{expression} threw {}", outcome["result"]["description"]);
        Ok(outcome["result"]["value"].take())
    }

    /// Waits until an expression is truthy, and returns its value.
    pub fn until(&mut self, expression: &str) -> Result<Value> {
        wait::until(expression, || Ok(Some(self.eval(&format!("({expression}) || null"))?).filter(|it| !it.is_null())))
    }

    /// Saves what the window shows as a PNG.
    pub fn screenshot(&mut self, file: &Path) -> Result<()> {
        let shot = self.call("Page.captureScreenshot", json!({}))?;
        Ok(fs::write(file, base64::engine::general_purpose::STANDARD.decode(shot.text("/data"))?)?)
    }

    /// The URLs that the page has asked for, up to the last call.
    pub fn requests(&self) -> Vec<&str> {
        let sent = self.events.iter().filter(|event| event["method"] == "Network.requestWillBeSent");
        sent.map(|event| event.text("/params/request/url")).collect()
    }

    /// Uncaught exceptions, failed loads and breaches of the page's content policy, up to the last call.
    pub fn errors(&self) -> Vec<&Value> {
        let is_error = |event: &&Value| {
            event["method"] == "Runtime.exceptionThrown" || event["params"]["entry"]["level"] == "error"
        };
        self.events.iter().filter(is_error).map(|event| &event["params"]).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes the pipe first, and the profile can go only once Chromium has.
        let _ = self.child.wait();
    }
}
