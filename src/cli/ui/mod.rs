//! `muster ui`: a read-only live page on loopback.
//!
//! One task follows the cluster and takes a look whenever it has changed. Requests read the last look, so they cost the API
//! server nothing, but for the explanations of someone who has to ask the operator.

mod board;
mod history;
mod lists;
mod routes;
mod tiles;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::task::spawn_blocking;

use super::inspect::{self, Lookout, Source};
use super::output;
use super::process::{self, Result};
use crate::cluster::Client;
use crate::inspect::feed;
use crate::inspect::filter::Filter;
use crate::inspect::inquiry::Inquirer;
use crate::inspect::map::maps;
use crate::inspect::overview::overview;
use board::Look;
use history::History;
use lists::Lists;
use routes::{Board, Shared};

const FORECAST: Duration = Duration::from_millis(500);
/// A look that an outage has held up says nothing of how long the next one takes.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Options {
    /// The address of a view that someone has sent, or its part from the # on.
    #[arg(value_name = "VIEW")]
    view: Option<String>,
    /// The port on 127.0.0.1. With 0, any that is free.
    #[arg(short, long, default_value_t = 8090)]
    port: u16,
    #[command(flatten)]
    source: Source,
}

pub fn run(Options { view, port, source }: Options) -> Result {
    let view = view.map(|view| {
        let choices = form_urlencoded::parse(view.split_once('#').map_or("", |(_, choices)| choices).as_bytes());
        let choices = form_urlencoded::Serializer::new(String::new()).extend_pairs(choices).finish();
        view.contains('#')
            .then(|| format!("#{choices}"))
            .ok_or("a view is an address of the page, or its part from the # on")
    });
    let view = view.transpose()?.unwrap_or_default();
    process::block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.map_err(|error| format!("cannot listen on port {port}: {error}; choose another --port"))?;
        let (settings, session) = source.open().await?;
        let mut lookout = Lookout::start(&source, &session, settings).await?;
        // A page has room for all that can be seen, so only the flag narrows it, and not the context.
        let scope = if source.connection.namespace.is_some() { source.scope(&session) } else { "" }.to_owned();
        let (look, inquirer) = take_look(&mut lookout, &scope).await?;
        let mut history = History::default();
        history.record(&look.overview.tree, look.view.now());
        look.overview.outage.iter().for_each(|outage| eprintln!("warning: {}", output::inert(outage)));
        let server = session.config.kube.cluster_url.authority().map(|at| at.as_str().rsplit('@').take(1).collect());
        let program = if source.connection.shell().muster.len() > 1 { "kubectl muster" } else { "muster" };
        let board = Board { look, inquirer, lost: None, program, history, server: server.unwrap_or_default(), scope };
        let (board, stop) = (Arc::new(Mutex::new(board)), process::stop_signal()?);
        let (address, token) =
            (listener.local_addr()?, format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?));
        output::print(format!("Muster's page is at http://{address}/{token}/{view} until you press Ctrl-C.\n"))?;
        tokio::select! {
            served = axum::serve(listener, routes::all(board.clone(), token)) => Ok(served?),
            followed = follow(lookout, &board) => followed,
            () = probe(session.own_client(), &board) => Ok(()),
            _ = stop => Ok(()),
        }
    })
}

/// The work is done on another thread, so that this one goes on serving.
async fn take_look(lookout: &mut Lookout, scope: &str) -> Result<(Look, Option<Arc<Inquirer>>)> {
    let ((snapshot, inquirer), filter) = (lookout.look().await, Filter::of(scope));
    let survey = move || {
        let view = snapshot.view(&[], FORECAST);
        (overview(&view, &filter), maps(&view), view)
    };
    let (mut overview, maps, view) = spawn_blocking(survey).await?;
    if let Some(inquirer) = &inquirer {
        inquirer.improve_rows(&mut overview).await;
    }
    let look = spawn_blocking(move || Look { lists: Lists::take(&mut overview), view, overview, maps });
    Ok((look.await?, inquirer.map(Arc::new)))
}

async fn follow(mut lookout: Lookout, board: &Shared) -> Result {
    let (scope, mut began) = (board.lock().unwrap().scope.clone(), Instant::now());
    loop {
        lookout.inspector.follow(inspect::pause_after(began).min(LONGEST_PAUSE)).await;
        began = Instant::now();
        let (look, inquirer) = take_look(&mut lookout, &scope).await?;
        let board = &mut *board.lock().unwrap();
        board.history.record(&look.overview.tree, look.view.now());
        let old = (std::mem::replace(&mut board.look, look), std::mem::replace(&mut board.inquirer, inquirer));
        spawn_blocking(move || drop(old));
    }
}

/// Apart from the looks, which wait long for a server that has frozen.
async fn probe(client: Client, board: &Shared) {
    loop {
        tokio::time::sleep(feed::PROBE_GAP).await;
        let lost = feed::lost(&client).await;
        board.lock().unwrap().lost = lost;
    }
}
