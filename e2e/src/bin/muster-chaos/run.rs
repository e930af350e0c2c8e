//! The course of a run: work, faults and edits in step with each other, then a look at the cluster at rest, and once empty.

use std::{
    io::Write,
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Error, Result, anyhow, bail};
use fastrand::Rng;
use muster_e2e::{Cluster, Operator, Replicas, Tape, wait};

use crate::{
    Options, checks,
    edits::{self, Administrator, Edit},
    faults::{self, Fault, Saboteur},
    observer::{self, Observer},
    piece::Piece,
    report::Report,
    stage,
    tenant::Tenant,
    user::User,
};

/// How many pieces are under way at once: about twice what the queues can run.
const TENANTS: usize = 48;
const TICK: Duration = Duration::from_millis(50);
const PROGRESS_GAP: Duration = Duration::from_secs(10);
/// Until the last runs are stored and counted.
const LONGEST_COUNT: Duration = Duration::from_secs(10);

struct Run<'a> {
    cluster: &'a Cluster,
    replicas: &'a Replicas<'a>,
    user: &'a User<'a>,
    tenant: Tenant<'a>,
    /// The work that stays from start to end.
    residents: Vec<Piece>,
    pieces: Vec<Piece>,
    faults: Vec<Fault>,
    hours_percent: f64,
    taken: AtomicUsize,
    submitted: AtomicUsize,
    faults_begun: AtomicUsize,
    report: Mutex<Report>,
    failure: Mutex<Option<Error>>,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { workloads, faults, edits, seed, .. } = options;
    println!("{workloads} workloads through {faults} faults and {edits} edits, from seed {seed}");
    let cluster = stage::build()?;
    run_on(&cluster, options).map_err(|error| anyhow!("{error:#}\n{}", cluster.server().keep_logs()))
}

fn run_on(cluster: &Cluster, options: &Options) -> Result<()> {
    let tape = Tape::start(cluster.server(), observer::KINDS)?;
    let mut configuration = tempfile::NamedTempFile::new()?;
    write!(configuration, "{}", stage::configuration())?;
    let flags = [
        format!("--drain-margin-seconds={}", stage::DRAIN_MARGIN.as_secs()),
        format!("--config={}", configuration.path().display()),
    ];
    let replicas = Replicas::start_with(cluster.server(), "default", options.lease_seconds, &flags)?;
    let (observer, stopped, mut rng) = (Mutex::default(), AtomicBool::new(false), Rng::with_seed(options.seed));
    let user = User { client: cluster.client(), observer: &observer, stopped: &stopped };
    let run = Run {
        cluster,
        replicas: &replicas,
        user: &user,
        tenant: Tenant(&user),
        residents: stage::residents().into_iter().chain(stage::bad_workloads().map(|(piece, _)| piece)).collect(),
        pieces: (0..options.workloads)
            .map(|number| Piece::draw(&mut rng, number, options.plain_percent, options.racked_percent))
            .collect(),
        faults: faults::plan(&mut rng, options.faults),
        hours_percent: options.hours_percent,
        taken: AtomicUsize::new(0),
        submitted: AtomicUsize::new(0),
        faults_begun: AtomicUsize::new(0),
        report: Mutex::new(Report::new()),
        failure: Mutex::default(),
    };
    let lanes = edits::plan(&mut rng, options.edits)
        .map(|edits| (Administrator { cluster, user: &user, rng: rng.fork() }, edits));
    let lease = Duration::from_secs(options.lease_seconds);
    let saboteur = Saboteur { server: cluster.server(), replicas: &replicas, tenant: &run.tenant, lease, rng };
    thread::scope(|scope| {
        scope.spawn(|| run.attempt(run.observe(tape)));
        scope.spawn(|| run.attempt(checks::answer_all(&user)));
        run.attempt(run.play(saboteur, lanes));
        stopped.store(true, Relaxed);
    });
    let report = run.report.into_inner()?;
    report.print(&replicas, &observer.lock().unwrap().seen);
    // A program that died explains more than what went wrong because of it.
    let outcome = replicas.check().and(cluster.check()).and(run.failure.into_inner()?.map_or(Ok(()), Err));
    if let Err(error) = outcome.and_then(|()| report.check_requests(&replicas)) {
        let (mut file, path) = tempfile::Builder::new().prefix("muster-chaos-").suffix(".log").tempfile()?.keep()?;
        file.write_all(user.books().stories.whole().as_bytes())?;
        bail!("{error:#}\nThe story of the whole run is in {}", path.display());
    }
    println!("No promise was broken, and nothing was lost or stuck.");
    Ok(())
}

impl Run<'_> {
    /// The first failure stops the run. The others follow from it.
    fn attempt(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.failure.lock().unwrap().get_or_insert(error);
            self.user.stopped.store(true, Relaxed);
        }
    }

    fn until(&self, holds: impl Fn() -> bool) -> Result<()> {
        while !holds() {
            self.user.pause(TICK)?;
        }
        Ok(())
    }

    fn observe(&self, tape: Tape) -> Result<()> {
        let began = Instant::now();
        while !self.user.stopped.load(Relaxed) {
            if let Some(change) = tape.next(TICK)? {
                self.user.books().see(&change, began.elapsed())?;
            }
        }
        Ok(())
    }

    fn play(&self, saboteur: Saboteur, lanes: [(Administrator, Vec<Edit>); 4]) -> Result<()> {
        for piece in stage::residents() {
            self.user.create(piece.kind(), piece.namespace, &piece.manifest())?;
            self.settle("the residents have settled", |observer| observer.unrest_of(&piece.name))?;
        }
        thread::scope(|scope| {
            let mut busy: Vec<_> = (0..TENANTS).map(|_| scope.spawn(|| self.attempt(self.submit_all()))).collect();
            busy.push(scope.spawn(|| self.attempt(self.strike_all(saboteur))));
            busy.extend(lanes.map(|(admin, edits)| scope.spawn(move || self.attempt(self.edit_all(admin, &edits)))));
            self.attempt(self.supervise(|| busy.iter().all(|thread| thread.is_finished())));
        });
        self.settle("only the residents are left, and the queues say so", |observer| self.unrest(observer))?;
        for piece in self.residents.iter().rev() {
            self.tenant.withdraw(piece, 0)?;
        }
        self.settle("nothing is left, and the queues say so", |observer| observer.unrest(&[]))?;
        self.compare_hours()
    }

    fn compare_hours(&self) -> Result<()> {
        let mut history = Command::new(Operator::binary()?);
        history.args(["history", "--output=json", "--kubeconfig"]).arg(self.cluster.server().kubeconfig());
        let mut tries = 0..LONGEST_COUNT.as_secs();
        loop {
            self.user.pause(Duration::from_secs(1))?;
            let runs = serde_json::from_slice(&history.output()?.stdout)?;
            let outcome = self.user.books().compare_hours(&runs, self.hours_percent);
            if outcome.is_ok() || tries.next().is_none() {
                return outcome.map(|said| println!("{said}."));
            }
        }
    }

    /// How many pieces may have been submitted before a fault begins. Each fault thus meets fresh work.
    fn allowance(&self, fault: usize) -> usize {
        (fault + 1) * self.pieces.len() / (self.faults.len() + 1)
    }

    fn submit_all(&self) -> Result<()> {
        loop {
            let number = self.taken.fetch_add(1, Relaxed);
            let Some(piece) = self.pieces.get(number) else { return Ok(()) };
            self.until(|| number < self.allowance(self.faults_begun.load(Relaxed)))?;
            self.submitted.fetch_add(1, Relaxed);
            let story = || self.user.books().stories.of(&piece.name);
            let end =
                self.tenant.see_through(piece).map_err(|error| anyhow!("{}: {error:#}{}", piece.name, story()))?;
            self.report.lock().unwrap().ended(piece.sort, end);
        }
    }

    fn strike_all(&self, mut saboteur: Saboteur) -> Result<()> {
        for (number, &fault) in self.faults.iter().enumerate() {
            self.until(|| self.submitted.load(Relaxed) >= self.allowance(number))?;
            self.faults_begun.fetch_add(1, Relaxed);
            // Long enough for the work that this lets in to be half way through.
            sleep(Duration::from_millis(saboteur.rng.u64(..500)));
            self.user.books().stories.note(format!("fault {number}: {fault:?}"));
            self.user.books().is_server_down = matches!(fault, Fault::ApiRestart);
            let struck = saboteur.strike(fault, number).with_context(|| format!("fault {number} ({fault:?})"))?;
            self.user.books().is_server_down = false;
            self.report.lock().unwrap().struck.push(struck);
        }
        Ok(())
    }

    /// Edits hold up neither work nor faults. They end early, since what they disturb takes a while to end.
    fn edit_all(&self, mut admin: Administrator, edits: &[Edit]) -> Result<()> {
        for (number, &edit) in edits.iter().enumerate() {
            self.until(|| self.submitted.load(Relaxed) >= (number + 1) * self.pieces.len() / (edits.len() + 4))?;
            admin.make(edit).with_context(|| format!("the edit {edit:?}"))?;
            self.report.lock().unwrap().edits.push(edit);
        }
        Ok(())
    }

    /// Prints progress, and fails when nothing has ended for too long.
    fn supervise(&self, is_over: impl Fn() -> bool) -> Result<()> {
        let (mut last, mut moved, mut printed) = ((0, 0), Instant::now(), Instant::now());
        while !is_over() {
            sleep(TICK);
            self.replicas.check().and(self.cluster.check())?;
            self.user.books().look_for_stuck_work()?;
            let report = self.report.lock().unwrap();
            let progress @ (ended, struck) = report.progress();
            if std::mem::replace(&mut last, progress) != progress {
                moved = Instant::now();
            }
            if printed.elapsed() > PROGRESS_GAP {
                printed = Instant::now();
                println!(
                    "{:4} s: {ended} workloads have ended, after {struck} faults",
                    report.began.elapsed().as_secs()
                );
            }
            if moved.elapsed() > wait::PATIENCE {
                let unrest = self.unrest(&self.user.books()).unwrap_or_default();
                return Err(anyhow!("nothing has ended for {:?}: {unrest}", wait::PATIENCE));
            }
        }
        Ok(())
    }

    fn unrest(&self, observer: &Observer) -> Option<String> {
        observer.unrest(&Vec::from_iter(self.residents.iter().map(|piece| piece.name.as_str())))
    }

    fn settle(&self, what: &str, unrest: impl Fn(&Observer) -> Option<String>) -> Result<()> {
        let mut last = None;
        let settled = self.user.until(what, |observer| {
            last = unrest(observer);
            last.is_none()
        });
        settled.map_err(|error| anyhow!("{error:#}: {}", last.unwrap_or_default()))
    }
}
