//! How many requests of the operator are under way at once, which the API server's 429s narrow.
//!
//! It counts requests and not steps, because one step can be hundreds of them.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::failure::Failure;
use crate::metrics::PROCESS;

const MOST_REQUESTS: usize = 32;
/// A server that has to refuse again at once doubles its `Retry-After`, so more is not tried before this.
const STAY_NARROW: Duration = Duration::from_secs(5);
const WIDEN_EVERY: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Throttle {
    /// Requests go in the order in which they came.
    line: tokio::sync::Mutex<()>,
    window: Mutex<Window>,
    freed: Notify,
}

#[derive(Default)]
struct Window {
    under_way: usize,
    /// The limit that the last 429 left, and from when it grows.
    narrowed: Option<(usize, Instant)>,
    paused_until: Option<Instant>,
    warned_at: Option<Instant>,
}

/// A request that is under way.
pub struct Slot<'a> {
    throttle: &'a Throttle,
    /// The limit when it was sent.
    limit: usize,
}

impl Window {
    fn limit(&self, now: Instant) -> usize {
        let grown = |since| (now.duration_since(since).as_millis() / WIDEN_EVERY.as_millis()) as usize;
        self.narrowed.map_or(MOST_REQUESTS, |(limit, since)| MOST_REQUESTS.min(limit + grown(since)))
    }

    /// The limit under which a request may be sent now, if one may.
    fn enter(&mut self, now: Instant) -> Result<Option<usize>, Failure> {
        if let Some(until) = self.paused_until.filter(|until| *until > now) {
            return Err(Failure::Busy(until - now));
        }
        let limit = Some(self.limit(now)).filter(|limit| self.under_way < *limit);
        self.under_way += usize::from(limit.is_some());
        Ok(limit)
    }

    fn narrow(&mut self, sent_under: usize, pause: Duration, now: Instant) {
        let limit = self.limit(now).min(self.under_way / 2).max(1);
        self.narrowed = Some((limit, now + pause.max(STAY_NARROW)));
        // Going in turn did not help, so only waiting can.
        if sent_under == 1 {
            self.paused_until = Some(now + pause);
        }
    }
}

impl Throttle {
    /// During a pause it fails at once, since what was decided may no longer hold when that ends.
    pub async fn enter(&self) -> Result<Slot<'_>, Failure> {
        let _first = self.line.lock().await;
        loop {
            let entered = self.window.lock().unwrap().enter(Instant::now())?;
            match entered {
                Some(limit) => return Ok(Slot { throttle: self, limit }),
                None => _ = timeout(WIDEN_EVERY, self.freed.notified()).await,
            }
        }
    }
}

impl Slot<'_> {
    /// Says that the request got a 429 with this `Retry-After`.
    pub fn was_refused(&self, pause: Duration) {
        let (mut window, now) = (self.throttle.window.lock().unwrap(), Instant::now());
        window.narrow(self.limit, pause, now);
        PROCESS.throttled.inc();
        if window.warned_at.is_none_or(|at| at + WARN_EVERY <= now) {
            window.warned_at = Some(now);
            tracing::warn!(retry_after = ?pause, "throttled by the API server; sending fewer requests at once");
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.throttle.window.lock().unwrap().under_way -= 1;
        self.throttle.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAUSE: Duration = Duration::from_secs(2);

    fn fill(window: &mut Window, now: Instant) -> usize {
        std::iter::from_fn(|| window.enter(now).unwrap()).count()
    }

    #[test]
    fn a_burst_of_refusals_narrows_it_below_what_the_server_took_and_it_widens_slowly() {
        let (mut window, now) = (Window::default(), Instant::now());
        assert_eq!(fill(&mut window, now), MOST_REQUESTS);
        while window.under_way > 3 {
            window.narrow(MOST_REQUESTS, PAUSE, now);
            window.under_way -= 1;
        }
        assert_eq!(fill(&mut window, now), 0);
        window.under_way = 0;
        assert_eq!(fill(&mut window, now), 2);
        assert_eq!([5, 6, 7, 3600].map(|seconds| window.limit(now + Duration::from_secs(seconds))), [2, 3, 4, 32]);
    }

    #[test]
    fn a_request_that_is_refused_though_it_went_in_turn_pauses_all() {
        let (mut window, now) = (Window { under_way: 1, ..Window::default() }, Instant::now());
        window.narrow(1, PAUSE, now);
        window.under_way = 0;
        assert!(matches!(window.enter(now), Err(Failure::Busy(PAUSE))));
        assert_eq!(fill(&mut window, now + PAUSE), 1);
    }
}
