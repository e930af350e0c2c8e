//! What the victims of one preemptor still use, as a sum, so that no turn has to go over thousands of them.

use std::collections::BTreeMap;

use crate::engine::quota::Slot;
use crate::engine::resource_quota::{Footprint, Meter};
use crate::engine::units::{Amount, Namespace, Sign, Tally};

use super::ledger::Charge;

/// Of those that are not overdue. Work that only moves is counted, but gives up nothing.
#[derive(Debug, Default)]
pub struct Drain {
    pub victims: usize,
    pub usage: Tally<Slot>,
    meters: BTreeMap<Namespace, Tally<Meter>>,
}

impl Drain {
    pub(super) fn post(&mut self, sign: Sign, given_up: Option<(&Charge, &Footprint)>) {
        self.victims = self.victims.strict_add_signed(sign.of(1));
        let Some((charge, pods)) = given_up else { return };
        sign.apply(&mut self.usage, &charge.usage);
        let meters = self.meters.entry(charge.namespace.clone()).or_default();
        let all = pods.iter().chain(charge.footprint.iter());
        all.for_each(|((_, meter), amount)| meters.add_to(meter, sign.of(amount)));
    }

    pub fn metered(&self, namespace: &Namespace, meter: &Meter) -> Amount {
        self.meters.get(namespace).map_or(Amount::ZERO, |meters| meters.get(meter))
    }
}
