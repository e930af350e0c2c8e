//! Tells that nothing more of a queue with backfill can start in this round, so that its other lines need no plans.
//!
//! Where nobody evicts, a round only takes quota and adds reservations. So if work that takes the least of all lines
//! lacks quota or would delay a reserved start, every line does so until the round is over.

use std::collections::BTreeSet;

use crate::engine::core::Core;
use crate::engine::planning::{self, Reservation};
use crate::engine::quota::PoolId;
use crate::engine::trial::Trial;
use crate::engine::units::{Book, IdMap};

pub struct Standstill {
    /// The roots under which waiting work may evict.
    evicting: BTreeSet<PoolId>,
    /// By queue, the epoch and the number of reservations with which it could go on, or `None` once it cannot.
    known: IdMap<PoolId, Option<(u64, usize)>>,
}

impl Standstill {
    /// `None` if no queue could come to one.
    pub fn among(core: &Core, queues: &BTreeSet<PoolId>) -> Option<Self> {
        // Work that yields sets an alarm for the end of each protection.
        (core.config.backfills && core.config.protective.is_empty()).then(|| {
            let evicts = |id: &&PoolId| core.waiting.queues.get(id).is_some_and(|it| it.spec.preemption.is_enabled());
            let evicting = queues.iter().filter(evicts).map(|id| core.books.ledger.tree.root(*id)).collect();
            Self { evicting, known: IdMap::default() }
        })
    }

    /// `reservations` are those of its tree.
    pub fn has(&mut self, core: &mut Core, home: PoolId, reservations: &[Reservation], epoch: u64) -> bool {
        let state = Some((epoch, reservations.len()));
        if let Some(known) = self.known.get(&home).filter(|known| known.is_none() || **known == state) {
            return known.is_none();
        }
        let queue = &core.waiting.queues[&home];
        let applies = queue.spec.tuning.backfill
            && queue.spec.tuning.wait.is_zero()
            && !queue.lines.has_rivals()
            && !self.evicting.contains(&core.books.ledger.tree.root(home));
        let stands = applies.then(|| queue.lines.least()).flatten().is_some_and(|least| {
            !core.books.ledger.has_free(Book::Settled, home, &least.usage)
                || planning::hold_up_all(&mut Trial::new(&mut core.books), reservations, home, least, core.now)
        });
        self.known.insert(home, state.filter(|_| !stands));
        stands
    }
}
