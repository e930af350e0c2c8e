//! Two replicas of Muster that elect a leader, each behind a proxy of its own, and both behind the webhook's address.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::net::TcpSocket;

use crate::{
    ApiServer, Collection, Operator, View, kinds,
    process::reserve_port,
    proxy::{Call, Proxy},
    service::Service,
    wait,
};

pub struct Replicas<'s> {
    pub both: [Replica<'s>; 2],
    leases: Collection,
}

/// One place for a process, which outlasts its restarts. Dropping it is `kill -9`.
pub struct Replica<'s> {
    pub name: &'static str,
    /// The process, and when it was started.
    running: Mutex<Option<(Operator, Instant)>>,
    pub proxy: Proxy,
    server: &'s ApiServer,
    service: Arc<Service>,
    flags: Vec<String>,
    lease: Duration,
    born: Instant,
    webhook: SocketAddr,
    _webhook_port: Option<TcpSocket>,
}

impl<'s> Replicas<'s> {
    /// Starts both, with their Lease in `namespace`. No other Muster may be running.
    pub fn start(server: &'s ApiServer, namespace: &str, lease_seconds: u64) -> Result<Self> {
        Self::start_with(server, namespace, lease_seconds, &[])
    }

    /// Gives `muster run` further flags.
    pub fn start_with(server: &'s ApiServer, namespace: &str, lease_seconds: u64, flags: &[String]) -> Result<Self> {
        let flags = [&[format!("--namespace={namespace}"), format!("--lease-seconds={lease_seconds}")], flags].concat();
        let service = Arc::new(Service::start(server.webhook_address)?);
        let start = |name| -> Result<_> {
            let (webhook, _webhook_port) = reserve_port()?;
            let replica = Replica {
                name,
                running: Mutex::default(),
                proxy: Proxy::start(server)?,
                server,
                service: Arc::clone(&service),
                flags: flags.clone(),
                lease: Duration::from_secs(lease_seconds),
                born: Instant::now(),
                webhook,
                _webhook_port,
            };
            replica.start().map(|()| replica)
        };
        Ok(Self { both: [start("muster-a")?, start("muster-b")?], leases: server.client().of(kinds::LEASE, namespace) })
    }

    /// Waits until the Lease names a process that is running. Returns that replica, and then the other.
    pub fn roles(&self) -> Result<[&Replica<'s>; 2]> {
        let [a, b] = &self.both;
        wait::until("a replica leads", || {
            self.check()?;
            let Some(lease) = self.leases.get("muster")? else { return Ok(None) };
            let holds = |replica: &Replica| replica.holds_as().as_deref() == Some(lease.text("/spec/holderIdentity"));
            Ok([[a, b], [b, a]].into_iter().find(|[first, _]| holds(first)))
        })
    }

    /// Fails if a replica has exited without being told to.
    pub fn check(&self) -> Result<()> {
        let check =
            |replica: &Replica| replica.running.lock().unwrap().iter().try_for_each(|(muster, _)| muster.check());
        self.both.iter().try_for_each(check)
    }
}

impl Replica<'_> {
    /// Starts a new process, and waits until it is ready.
    pub fn start(&self) -> Result<()> {
        let (started, flags) = (Instant::now(), Vec::from_iter(self.flags.iter().map(String::as_str)));
        let muster = Operator::launch(self.server, self.name, self.proxy.kubeconfig(), self.webhook, &flags)?;
        *self.running.lock().unwrap() = Some((muster, started));
        self.serve_webhook(true);
        Ok(())
    }

    /// Whether the API server's calls of the webhook may come to this replica.
    pub fn serve_webhook(&self, serves: bool) {
        self.service.set_ready(self.webhook, serves);
    }

    /// `kill -9`.
    pub fn kill(&self) -> Result<()> {
        self.take()?.check()
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub fn terminate(&self) -> Result<()> {
        let muster = self.take()?;
        muster.process.signal("TERM")?;
        let status = muster.process.wait_for_exit()?;
        ensure!(status.success(), "{} ended with {status} on SIGTERM", self.name);
        Ok(())
    }

    /// SIGSTOP, or SIGCONT.
    pub fn set_frozen(&self, frozen: bool) -> Result<()> {
        self.serve_webhook(!frozen);
        let running = self.running.lock().unwrap();
        running.as_ref().context("it is not running")?.0.process.signal(if frozen { "STOP" } else { "CONT" })
    }

    /// Waits for a request that arrives after `moment`, and that matches by now.
    pub fn calls(&self, what: &str, moment: Instant, matches: impl Fn(&Call) -> bool) -> Result<Arc<Call>> {
        self.proxy.calls(&format!("{} {what}", self.name), moment, matches)
    }

    /// Waits until it takes or renews the Lease after `moment`, and returns when it asked to.
    pub fn leads_after(&self, moment: Instant) -> Result<Instant> {
        Ok(self.calls("leads", moment, |call| call.holder().is_some_and(|holder| !holder.is_empty()))?.at)
    }

    /// The writes that it has sent while its lease had run out or was released, or before it had one.
    pub fn writes_without_lease(&self) -> Vec<Arc<Call>> {
        let mut expiry = None;
        let mut calls = self.proxy.calls_since(self.born);
        calls.retain(|call| {
            if let Some(holder) = call.holder() {
                expiry = (!holder.is_empty()).then(|| call.at + self.lease);
            }
            call.is_act() && expiry.is_none_or(|expiry| call.at > expiry)
        });
        calls
    }

    /// The identity under which the running process last held the Lease.
    fn holds_as(&self) -> Option<String> {
        let started = self.running.lock().unwrap().as_ref()?.1;
        let renewal = self.proxy.last(|call| call.holder().is_some()).filter(|call| call.at >= started)?;
        renewal.holder().filter(|holder| !holder.is_empty())
    }

    fn take(&self) -> Result<Operator> {
        self.serve_webhook(false);
        Ok(self.running.lock().unwrap().take().context("it is not running")?.0)
    }
}
