//! Lets work whose Budget is spent take the room that the rounds have left free.

use std::collections::BTreeSet;

use crate::engine::attempt::Attempt;
use crate::engine::books::Payer;
use crate::engine::budget::WhenSpent;
use crate::engine::core::Core;
use crate::engine::planning::{self, Plan};
use crate::engine::quota::PoolId;

/// No shortcut knows that such work can be evicted, so the rounds of its tree take none.
pub fn is_near(core: &Core, queue: PoolId) -> bool {
    let (books, tree) = (&core.books, &core.books.ledger.tree);
    let mut spent = books.meters.spent(WhenSpent::Scavenge).flat_map(|(_, meter)| &meter.queues);
    spent.any(|other| tree.root(*other) == tree.root(queue)) || books.scavengers_near(queue).next().is_some()
}

pub fn admit(core: &mut Core, woken: &BTreeSet<PoolId>) {
    let spent = core.books.meters.spent(WhenSpent::Scavenge).flat_map(|(_, meter)| &meter.queues);
    let lines = spent
        .filter(|id| woken.contains(id))
        .filter_map(|id| core.waiting.queues.get(id))
        .flat_map(|it| it.lines.all());
    let mut heads = BTreeSet::from_iter(lines.filter_map(|line| line.members.first().copied()));
    while let Some(rank) = heads.pop_first() {
        let room = core.try_for(rank.id, |attempt, books| {
            let Plan::Admit(room) = planning::plan(&Attempt { scavenges: true, ..attempt.without_evicting() }, books)
            else {
                return None;
            };
            // Funded work of the same queue may be waiting its turn.
            let payer = Payer { queue: attempt.home, local_queue: attempt.shape.payer.as_ref() };
            books.meters.spent_for(WhenSpent::Scavenge, payer, &books.ledger.named(&room.charge.usage)).map(|_| room)
        });
        if let Some(room) = room {
            heads.extend(core.waiting.line_of(rank.id).and_then(|line| line.members.iter().nth(1)));
            core.admit(rank.id, room);
        }
    }
}
