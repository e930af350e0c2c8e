//! A control plane within the process, on a virtual clock.
//!
//! `http` puts an in-memory `api` behind an ordinary kube client. `jobs`, `scheduler`, `collector` and `quota` stand in
//! for Kubernetes' controllers, and the kubelets are those of the real cluster. A write that asks for behaviour which
//! none of them has is refused with a 501, so that no test passes for lack of it.

mod api;
mod builtin;
mod cel;
mod collector;
mod edit;
mod http;
mod jobs;
mod quota;
mod refusal;
mod scheduler;
mod schema;
mod selector;
mod store;
mod webhooks;

use std::{path::Path, rc::Rc, sync::Arc};

use anyhow::{Result, ensure};
use axum::Router;
use serde_json::json;
use tokio::task::{JoinHandle, JoinSet};

use self::{api::Api, store::Store};
pub use self::{http::Connection, store::LAG};
use crate::{
    AuditedWrite, Client,
    clock::{self, VirtualClock},
    kinds,
    kubelet::{Kubelets, Node},
    webhook::{Caller, Endpoint},
};

/// Only the thread that started it can use it.
pub struct Cluster {
    api: Arc<Api>,
    client: Client,
    _connection: Connection,
    kubelets: Kubelets,
    controllers: [JoinHandle<()>; 4],
    pub clock: Rc<VirtualClock>,
}

impl Cluster {
    pub fn start(nodes: &[Node]) -> Result<Self> {
        let (clock, api) = (VirtualClock::start()?, Arc::new(Api::new(Store::new(builtin::KINDS))));
        let controllers = [
            clock.spawn(jobs::run(api.clone())),
            clock.spawn(collector::run(api.clone())),
            clock.spawn(scheduler::run(api.store.clone())),
            clock.spawn(quota::run(api.store.clone())),
        ];
        let (client, _connection) = clock::block_on(async { http::connect(&api, api::ADMIN) });
        let client = Client(client);
        for name in ["default", "kube-node-lease"] {
            client.of(kinds::NAMESPACE, "").create(json!({"metadata": {"name": name}}))?;
        }
        let kubelets = Kubelets::start(&client);
        kubelets.add(nodes)?;
        Ok(Self { api, client, _connection, kubelets, controllers, clock })
    }

    /// Serves the kinds of a file or directory of CRDs.
    pub fn install_crds(&self, path: &Path) -> Result<()> {
        schema::read_crds(path)?.into_iter().for_each(|resource| self.api.store.serve(resource));
        Ok(())
    }

    /// A client with Muster's own user.
    pub fn connect_operator(&self) -> (kube::Client, Connection) {
        clock::block_on(async { http::connect(&self.api, api::OPERATOR) })
    }

    /// Every write that such clients have sent so far.
    pub fn operator_writes(&self) -> Vec<AuditedWrite> {
        self.api.audit.lock().unwrap().clone()
    }

    /// Has calls of `https://HOST/` go to these routes, or fail if there are none.
    pub fn route(&self, host: &str, routes: Option<Router>) {
        self.api.webhooks.route(host, routes);
    }

    pub fn add_nodes(&self, nodes: &[Node]) -> Result<()> {
        self.kubelets.add(nodes)
    }

    pub fn switch_on(&self, node: &str) {
        self.kubelets.switch_on(node);
    }

    pub fn switch_off(&self, node: &str) -> Result<()> {
        self.kubelets.switch_off(node)
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.controllers.iter().any(JoinHandle::is_finished), "a stand-in for a controller has panicked");
        Ok(())
    }
}

impl Caller for Cluster {
    fn client(&self) -> &Client {
        &self.client
    }

    fn serve_webhook(&self, routes: Router) -> Result<Endpoint> {
        let host = self.api.store.unique(8);
        self.route(&host, Some(routes));
        Ok(Endpoint { url: format!("https://{host}"), authority: None, _server: JoinSet::new() })
    }
}
