//! Time and tasks: the wall clock and the shared runtime, or a virtual clock that one thread has to itself.
//!
//! A virtual clock moves only when no task has anything left to do, and then jumps to the next timer. So waiting costs
//! nothing, and all that was due within a wait has happened when it ends.

use std::{
    cell::RefCell,
    rc::{Rc, Weak},
    sync::LazyLock,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use tokio::{
    runtime::{Builder, Handle, LocalOptions, LocalRuntime, Runtime},
    task::{JoinHandle, JoinSet},
    time::Instant,
};

/// Far from the present, so that a stray look at the wall clock shows.
const VIRTUAL_START: Timestamp = Timestamp::constant(2_200_000_000, 0);

thread_local! {
    static VIRTUAL: RefCell<Weak<VirtualClock>> = const { RefCell::new(Weak::new()) };
}

/// While it lasts, this thread lives by it. Its tasks run only while the thread is in a blocking call.
pub struct VirtualClock {
    runtime: LocalRuntime,
    began: std::time::Instant,
}

impl VirtualClock {
    pub fn start() -> std::io::Result<Rc<Self>> {
        let runtime =
            Builder::new_current_thread().enable_time().start_paused(true).build_local(LocalOptions::default())?;
        let began = runtime.block_on(async { Instant::now().into_std() });
        let clock = Rc::new(Self { runtime, began });
        VIRTUAL.set(Rc::downgrade(&clock));
        Ok(clock)
    }

    pub fn spawn<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> JoinHandle<T> {
        self.runtime.spawn_local(task)
    }
}

fn virtual_clock() -> Option<Rc<VirtualClock>> {
    VIRTUAL.with_borrow(Weak::upgrade)
}

pub fn is_virtual() -> bool {
    virtual_clock().is_some()
}

/// The runtime of all that lives by the wall clock.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("cannot start a tokio runtime"));
    &RUNTIME
}

pub(crate) fn handle() -> Handle {
    virtual_clock().map_or_else(|| runtime().handle().clone(), |clock| clock.runtime.handle().clone())
}

pub fn block_on<T>(task: impl Future<Output = T>) -> T {
    match virtual_clock() {
        Some(clock) => clock.runtime.block_on(task),
        None => runtime().block_on(task),
    }
}

/// Runs a task until the result is dropped.
pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinSet<T> {
    let mut set = JoinSet::new();
    set.spawn_on(task, &handle());
    set
}

pub fn sleep(pause: Duration) {
    match virtual_clock() {
        Some(clock) => clock.runtime.block_on(async { tokio::time::sleep(pause).await }),
        None => std::thread::sleep(pause),
    }
}

pub fn instant() -> std::time::Instant {
    let clock = virtual_clock();
    let _entered = clock.as_ref().map(|clock| clock.runtime.enter());
    Instant::now().into_std()
}

pub fn now() -> Timestamp {
    virtual_clock().map_or_else(Timestamp::now, |clock| VIRTUAL_START + (instant() - clock.began))
}
