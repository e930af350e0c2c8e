//! `muster ui`: a read-only live page on loopback.
//!
//! One task follows the cluster and takes a look whenever it has changed. Requests only read the last look, so no
//! number of them costs the API server anything.

mod history;
mod routes;
mod tiles;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::TcpListener;

use super::inspect::{self, Source};
use super::output;
use super::process::{self, Result};
use crate::inspect::Inspector;
use crate::inspect::answers::Overview;
use crate::inspect::map::{Map, maps};
use crate::inspect::overview::overview;
use crate::inspect::view::{Snapshot, View};
use history::History;
use routes::{Board, Shared};

const FORECAST: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Options {
    /// The port on 127.0.0.1. With 0, any that is free.
    #[arg(short, long, default_value_t = 8090)]
    port: u16,
    #[command(flatten)]
    source: Source,
}

pub fn run(Options { port, source }: Options) -> Result {
    process::block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.map_err(|error| format!("cannot listen on port {port}: {error}; choose another --port"))?;
        let (settings, session) = source.open().await?;
        let mut inspector = inspect::read(&session, settings).await?;
        inspector.read_record().await;
        // A page has room for all that can be seen, so only the flag narrows it, and not the context.
        let scope = if source.connection.namespace.is_some() { source.scope(&session) } else { "" }.to_owned();
        let (view, overview, maps) = survey(inspector.snapshot(), &scope);
        let mut history = History::default();
        history.record(&overview.tree, view.now());
        let server = session.config.kube.cluster_url.authority().map(|at| at.as_str().rsplit('@').take(1).collect());
        let board =
            Arc::new(Mutex::new(Board { view, overview, maps, history, server: server.unwrap_or_default(), scope }));

        let stop = process::stop_signal()?;
        let (address, token) =
            (listener.local_addr()?, format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?));
        output::print(format!("Muster's page is at http://{address}/{token}/ until you press Ctrl-C.\n"))?;
        tokio::select! {
            served = axum::serve(listener, routes::all(board.clone(), token)) => Ok(served?),
            followed = follow(inspector, board) => followed,
            _ = stop => Ok(()),
        }
    })
}

fn survey(snapshot: Snapshot, scope: &str) -> (View, Overview, Vec<Map>) {
    let view = snapshot.view(&[], FORECAST);
    let (overview, maps) = (overview(&view, scope), maps(&view));
    (view, overview, maps)
}

async fn follow(mut inspector: Inspector, board: Shared) -> Result {
    let (scope, mut began) = (board.lock().unwrap().scope.clone(), Instant::now());
    loop {
        inspector.follow(inspect::pause_after(began)).await;
        began = Instant::now();
        inspector.read_record().await;
        let (snapshot, board, scope) = (inspector.snapshot(), board.clone(), scope.clone());
        let update = move || {
            let (mut view, mut overview, mut maps) = survey(snapshot, &scope);
            let board = &mut *board.lock().unwrap();
            board.history.record(&overview.tree, view.now());
            // Swapped, so that the old ones are dropped after the lock is given up.
            std::mem::swap(&mut board.view, &mut view);
            std::mem::swap(&mut board.overview, &mut overview);
            std::mem::swap(&mut board.maps, &mut maps);
        };
        tokio::task::spawn_blocking(update).await?;
    }
}
