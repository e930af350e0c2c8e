//! Runs many cases side by side.

use std::{sync::Mutex, thread};

use anyhow::Result;

/// Cases mostly wait, so many more of them than there are cores run at once.
const AT_ONCE: usize = 16;

/// The results are in the order of the cases. After a failure no more are begun.
pub fn each<C: Sync, T: Send>(cases: &[C], run: impl Fn(&C) -> Result<T> + Sync) -> Result<Vec<T>> {
    let (left, results) = (Mutex::new(0..cases.len()), Mutex::new(Vec::new()));
    let next = || left.lock().unwrap().next();
    let work = || -> Result<()> {
        while let Some(at) = next() {
            let result = run(&cases[at]).inspect_err(|_| *left.lock().unwrap() = 0..0)?;
            results.lock().unwrap().push((at, result));
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a case panicked"))
    })?;
    let mut results = results.into_inner().unwrap();
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
