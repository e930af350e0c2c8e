//! A proxy between one Muster and the API server, which notes every request and makes some go wrong.
//!
//! It passes on the caller's credentials and has none of its own.

mod call;
mod relay;

use std::{
    collections::HashMap,
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::{Router, serve::ListenerExt};
pub use call::Call;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use crate::{ApiServer, Client, clock, runtime, spawn, wait};

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is not passed on, and gets this status. A 429 has a `Retry-After`.
    Status(u16),
    /// It is carried out, and the connection breaks in place of the reply.
    LostReply,
    /// It gets a 504 at once, and is carried out so much later.
    Late(Duration),
    /// It is carried out and answered so much later, even if its sender has died by then.
    Slow(Duration),
    /// A watch is told that its version is too old.
    Expired,
}

struct Rule {
    fault: Fault,
    times: usize,
    applies: Box<dyn Fn(&Call) -> bool + Send>,
}

#[derive(Default)]
struct Line {
    cut_off: bool,
    /// By resource, until when its watches deliver nothing.
    stalled: HashMap<String, Instant>,
    /// By resource, when its watches were last broken.
    broken: HashMap<String, Instant>,
}

struct Shared {
    upstream: kube::Client,
    rules: Mutex<Vec<Rule>>,
    calls: Mutex<Vec<Arc<Call>>>,
    line: watch::Sender<Line>,
}

/// Serves until it is dropped.
pub struct Proxy {
    shared: Arc<Shared>,
    /// The kubeconfig that leads to it, and its server.
    listening: Option<(PathBuf, JoinSet<std::io::Result<()>>)>,
}

impl Proxy {
    pub fn start(server: &ApiServer) -> Result<Self> {
        let listener = runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let address = listener.local_addr()?;
        let mut config: Value = serde_json::from_slice(&fs::read(server.operator_kubeconfig())?)?;
        config["clusters"][0]["cluster"] = json!({"server": format!("http://{address}")});
        let kubeconfig = server.scratch.state(&format!("proxy-{}.kubeconfig", address.port()));
        fs::write(&kubeconfig, config.to_string())?;

        let proxy = Self::before(Client::anonymous(&server.operator_kubeconfig())?.kube());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = spawn(axum::serve(listener, proxy.routes()).into_future());
        Ok(Self { listening: Some((kubeconfig, serving)), ..proxy })
    }

    /// One that listens nowhere, and is reached through [`Self::client`].
    pub fn before(upstream: kube::Client) -> Self {
        let shared =
            Shared { upstream, rules: Mutex::default(), calls: Mutex::default(), line: watch::Sender::default() };
        Self { shared: shared.into(), listening: None }
    }

    fn routes(&self) -> Router {
        Router::new().fallback(relay::relay).with_state(Arc::clone(&self.shared))
    }

    pub fn client(&self) -> kube::Client {
        clock::block_on(async { kube::Client::new(self.routes(), "default") })
    }

    /// Muster's kubeconfig, with this proxy as the server.
    pub fn kubeconfig(&self) -> &Path {
        &self.listening.as_ref().expect("the proxy listens").0
    }

    /// Gives a fault to the next so many requests that it applies to. Earlier orders go first.
    pub fn inject(&self, fault: Fault, times: usize, applies: impl Fn(&Call) -> bool + Send + 'static) {
        self.shared.rules.lock().unwrap().push(Rule { fault, times, applies: Box::new(applies) });
    }

    /// Holds back the events of a resource, such as `pods`, and then delivers them all.
    pub fn stall_watches(&self, resource: &str, pause: Duration) {
        self.shared.line.send_modify(|line| _ = line.stalled.insert(resource.into(), clock::instant() + pause));
    }

    /// Breaks the connections of the open watches of a resource.
    pub fn break_watches(&self, resource: &str) {
        self.shared.line.send_modify(|line| _ = line.broken.insert(resource.into(), clock::instant()));
    }

    /// Breaks them, and refuses to resume, so that the client must list again.
    pub fn expire_watches(&self, resource: &'static str) {
        self.inject(Fault::Expired, 1, move |call| call.is_watch() && call.resource == resource);
        self.break_watches(resource);
    }

    /// While it is cut off, requests vanish without an answer and watches are silent.
    pub fn set_cut_off(&self, cut_off: bool) {
        self.shared.line.send_modify(|line| line.cut_off = cut_off);
    }

    /// Drops the faults that are still to be given.
    pub fn heal(&self) {
        self.shared.rules.lock().unwrap().clear();
    }

    /// The requests that have arrived since a moment, oldest first.
    pub fn calls_since(&self, moment: Instant) -> Vec<Arc<Call>> {
        let calls = self.shared.calls.lock().unwrap();
        calls[calls.partition_point(|call| call.at < moment)..].to_vec()
    }

    /// Waits for a request that arrives after `moment`, and that matches by now.
    pub fn calls(&self, what: &str, moment: Instant, matches: impl Fn(&Call) -> bool) -> Result<Arc<Call>> {
        wait::until(what, || Ok(self.calls_since(moment).into_iter().find(|call| matches(call))))
    }

    /// The latest request that matches.
    pub fn last(&self, matches: impl Fn(&Call) -> bool) -> Option<Arc<Call>> {
        self.shared.calls.lock().unwrap().iter().rfind(|call| matches(call)).cloned()
    }
}

impl Shared {
    /// Notes a request, and settles its fault.
    fn admit(&self, mut call: Call) -> Arc<Call> {
        let (mut calls, mut rules) = (self.calls.lock().unwrap(), self.rules.lock().unwrap());
        // Taken under the lock, so that the log is in order of time.
        call.at = clock::instant();
        rules.retain(|rule| rule.times > 0);
        if let Some(rule) = rules.iter_mut().find(|rule| (rule.applies)(&call)) {
            rule.times -= 1;
            call.fault = Some(rule.fault);
        }
        let call = Arc::new(call);
        calls.push(Arc::clone(&call));
        call
    }
}
