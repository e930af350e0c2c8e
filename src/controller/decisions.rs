//! Notes the engine's decisions on the records, from where the reconcilers write them out.

use super::operator::Operator;
use super::records::{Admit, Drain, Evict, Record};
use super::step::Task;
use crate::engine::units::WorkloadId;
use crate::engine::{Decision, Victim};

impl Operator {
    pub(super) fn note(&mut self, decision: Decision) {
        let at = self.world.now;
        match decision {
            Decision::Admit { id, assignment, in_waves } => {
                self.amend(id, |record| {
                    let admit = |(queue, shape)| Admit {
                        queue,
                        shape,
                        assignment,
                        in_waves,
                        generation: record.generation,
                        at,
                    };
                    record.admit = record.line.take().map(admit).map(Box::new);
                });
            }
            Decision::Preempt { id, victims } => {
                let mark = |victim: Victim| {
                    self.amend(victim.id, |record| {
                        record.evict = Some(Box::new(Evict { preemptor: id, grounds: victim.grounds }))
                    })
                };
                let victims: Vec<Task> = victims.into_iter().filter_map(mark).collect();
                self.amend(id, |record| record.victims.extend(victims));
            }
            Decision::Unclaim { id } => {
                self.amend(id, |_| {});
            }
            Decision::Overdue { id } => {
                self.amend(id, |record| record.drain = record.drain.map(|drain| Drain { overdue: true, ..drain }));
            }
        }
    }

    fn amend(&mut self, id: WorkloadId, change: impl FnOnce(&mut Record)) -> Option<Task> {
        let task = self.world.records.task(id)?.clone();
        change(self.world.records.get_mut(&task)?);
        self.stir(task.clone());
        Some(task)
    }
}
