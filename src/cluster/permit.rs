//! The right to write, which a leader has for as long as it keeps renewing its lease.
//!
//! A successor decides from what it reads, so no write of ours may land after the lease is its own. Two
//! limits see to that: nothing is sent after `send_until`, and the server is told to give up by `expires`.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::metrics::PROCESS;

/// The longest that the server may work on a write.
pub const LONGEST_WRITE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Validity {
    pub send_until: Instant,
    pub expires: Instant,
}

#[derive(Default)]
struct PermitState {
    /// `None` where there is no election.
    validity: Option<Validity>,
    closed: bool,
    in_flight: usize,
    /// Until when a write that got no answer may still land.
    in_doubt_until: Option<Instant>,
}

/// The default one lasts for ever.
#[derive(Clone, Default)]
pub struct Permit(Arc<watch::Sender<PermitState>>);

/// A write that is under way. It leaves doubt behind unless it is `answered`.
pub struct Ticket<'a> {
    permit: &'a Permit,
    /// How long the server may take.
    pub timeout: Duration,
    is_answered: bool,
}

impl Permit {
    pub fn extend(&self, validity: Validity) {
        self.0.send_modify(|state| state.validity = Some(validity));
    }

    /// Lets no further write begin.
    pub fn close(&self) {
        self.0.send_modify(|state| state.closed = true);
    }

    /// Ends it early, with no help from the thread that writes. Returns once no write can land any more.
    pub async fn revoke(&self) {
        self.close();
        let Some(Validity { send_until, expires }) = self.0.borrow().validity else { return };
        let now = Instant::now();
        let validity = Validity { send_until: now, expires: now + (expires - send_until) };
        self.extend(validity);
        tokio::time::sleep_until(validity.expires).await;
    }

    pub fn has_lapsed(&self) -> bool {
        self.0.borrow().validity.is_some_and(|validity| validity.send_until <= Instant::now())
    }

    pub fn begin(&self) -> Option<Ticket<'_>> {
        if self.has_lapsed() {
            return None;
        }
        let mut timeout = None;
        self.0.send_modify(|state| {
            // The request may stand in a queue of ours until `send_until`, and the server counts from its arrival.
            let margin = state.validity.map_or(LONGEST_WRITE, |validity| validity.expires - validity.send_until);
            timeout = (!state.closed).then_some(margin.min(LONGEST_WRITE));
            state.in_flight += usize::from(!state.closed);
        });
        let timeout = timeout?;
        PROCESS.writes_in_flight.inc();
        Some(Ticket { permit: self, timeout, is_answered: false })
    }

    /// Returns once every write that was begun has been answered, or can no longer land.
    pub async fn settled(&self) {
        let in_doubt_until =
            self.0.subscribe().wait_for(|state| state.in_flight == 0).await.map(|at| at.in_doubt_until);
        if let Ok(Some(until)) = in_doubt_until {
            tokio::time::sleep_until(until).await;
        }
    }
}

impl Ticket<'_> {
    pub fn answered(mut self) {
        self.is_answered = true;
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        PROCESS.writes_in_flight.dec();
        self.permit.0.send_modify(|state| {
            state.in_flight -= 1;
            // It may have reached the server only just before it failed.
            state.in_doubt_until = state.in_doubt_until.max((!self.is_answered).then(|| Instant::now() + self.timeout));
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn permit(send_for: u64) -> Permit {
        let (permit, send_until) = (Permit::default(), Instant::now() + Duration::from_secs(send_for));
        permit.extend(Validity { send_until, expires: send_until + Duration::from_secs(20) });
        permit
    }

    #[test]
    fn no_write_begins_once_it_has_lapsed_or_is_closed() {
        assert!(permit(0).begin().is_none());
        let valid = permit(600);
        assert_eq!(valid.begin().unwrap().timeout, Duration::from_secs(20));
        valid.close();
        assert!(valid.begin().is_none());
    }

    #[tokio::test]
    async fn it_is_settled_by_an_answer_and_not_by_a_broken_connection() {
        let permit = permit(600);
        let ticket = permit.begin().unwrap();
        assert!(permit.settled().now_or_never().is_none());
        ticket.answered();
        assert!(permit.settled().now_or_never().is_some());
        drop(permit.begin());
        assert!(permit.settled().now_or_never().is_none());
    }
}
