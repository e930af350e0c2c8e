//! A fresh control plane with one contender's CRDs and a plan's queues.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use muster_e2e::{ApiServer, contest::Contender, runtime};

use crate::{
    api::{self, Call, SETUP_WRITES},
    options::Options,
    plan::Plan,
    procfs,
};

pub struct Stage<'a> {
    /// Opens each line of progress.
    pub title: String,
    pub server: &'a ApiServer,
    pub contender: &'a Contender,
    pub plan: &'a Plan,
    pub options: &'a Options,
}

impl Stage<'_> {
    /// Sets the stage and plays on it. A failure says where the logs are.
    pub fn play<T>(&self, play: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.say("setting up");
        if self.options.keep_logs {
            self.say(&self.server.keep_logs());
        }
        self.set().and_then(|()| play(self)).with_context(|| self.server.keep_logs())
    }

    pub fn say(&self, news: &str) {
        eprintln!("{}: {news}", self.title);
    }

    fn set(&self) -> Result<()> {
        self.contender.install_crds(self.server)?;
        self.send(self.plan.create_queues())?;
        self.send(self.plan.create_budgets().filter(|_| self.options.budgets && self.contender.is_muster()))
    }

    pub fn send(&self, calls: impl Iterator<Item = Call>) -> Result<()> {
        runtime().block_on(api::send_all(&self.server.client().kube(), SETUP_WRITES, calls))
    }

    /// Gives the API server some seconds to finish what setting up left it with.
    pub fn let_cool(&self) -> Result<()> {
        const GLANCE: Duration = Duration::from_millis(250);
        let (server, began) = (self.server.process_ids()[0], Instant::now());
        while began.elapsed() < 40 * GLANCE {
            let before = procfs::cpu_seconds(server)?;
            thread::sleep(GLANCE);
            if procfs::cpu_seconds(server)? - before < GLANCE.as_secs_f64() / 10.0 {
                break;
            }
        }
        Ok(())
    }
}
