//! Stands in for the Service in front of the webhook: each connection goes to one of the ready replicas.

use std::net::SocketAddr;

use anyhow::Result;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

use crate::{runtime, spawn};

pub(crate) struct Service {
    endpoints: watch::Sender<Vec<SocketAddr>>,
    server: JoinSet<()>,
}

impl Service {
    pub fn start(address: SocketAddr) -> Result<Self> {
        let listener = runtime().block_on(TcpListener::bind(address))?;
        let (endpoints, ready) = watch::channel(Vec::new());
        let server = spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(connect(caller, ready.clone()));
            }
        });
        Ok(Self { endpoints, server })
    }

    /// An endpoint that is no longer ready also loses its connections.
    pub fn set_ready(&self, endpoint: SocketAddr, ready: bool) {
        self.endpoints.send_modify(|endpoints| {
            endpoints.retain(|known| *known != endpoint);
            endpoints.extend(ready.then_some(endpoint));
        });
    }
}

impl Drop for Service {
    /// Whoever comes next listens on the same address.
    fn drop(&mut self) {
        runtime().block_on(self.server.shutdown());
    }
}

async fn connect(mut caller: TcpStream, mut ready: watch::Receiver<Vec<SocketAddr>>) -> Option<()> {
    let endpoint = *fastrand::choice(ready.borrow().iter())?;
    let mut replica = TcpStream::connect(endpoint).await.ok()?;
    caller.set_nodelay(true).and(replica.set_nodelay(true)).ok()?;
    tokio::select! {
        _ = copy_bidirectional(&mut caller, &mut replica) => None,
        _ = ready.wait_for(|endpoints| !endpoints.contains(&endpoint)) => None,
    }
}
