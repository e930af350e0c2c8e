//! A Workload with its record, and the writes that all stages of its life share.

use serde_json::json;

use super::checks::{self};
use super::notes;
use super::observed::Observed;
use super::transitions::StatusEdit;
use crate::api::{Object, Workload, kueue};
use crate::cluster::{Event, Patch, Target};
use crate::reconcile::{Action, Step};
use crate::state::{Memo, Record, State};

pub struct Case<'a> {
    pub state: &'a State,
    pub observed: Observed<'a>,
    pub record: &'a Record,
    pub memo: Memo,
    /// Whether its quota can go, as far as this process can tell.
    pub drained: bool,
}

impl Case<'_> {
    pub fn object(&self) -> &Object<Workload> {
        self.observed.object
    }

    pub fn target(&self) -> Target {
        Target::of(self.object())
    }

    /// The writes for an edit of the status, unless it changes nothing.
    pub fn edit(&self, change: impl FnOnce(&mut StatusEdit)) -> Option<Action> {
        let (status, memo) = (&self.object().body.status, &self.memo);
        let at = self.state.moment(&self.object().meta);
        let mut edit = StatusEdit { status: status.clone(), memo: memo.clone(), at };
        change(&mut edit);
        notes::keep_up(&mut edit, self.state, &self.observed);
        let first = (edit.memo != *memo).then(|| Patch::merge(self.target(), edit.memo.into_patch()));
        match (first, Patch::status(self.target(), status, &edit.status)) {
            (Some(first), Some(second)) => Some(Action::MemoThenStatus(first, second)),
            (first, second) => first.or(second).map(Action::Patch),
        }
    }

    pub fn fenced(&self, action: impl Into<Action>) -> Option<Step> {
        Some(Step::urgent(Action::Fenced(self.observed.fence()?, Box::new(action.into()))))
    }

    pub fn deactivate(&self) -> Step {
        Step::merge(self.object(), json!({"spec": {"active": false}}))
    }

    pub fn follow_rejection(&self) -> Option<Step> {
        let Workload { spec, status } = &self.object().body;
        let check = checks::in_state(status, kueue::CheckState::Rejected).filter(|_| spec.is_active())?;
        Some(self.deactivate().with_event(Event::warning(
            self.target(),
            "AdmissionCheckRejected",
            checks::describe(check),
        )))
    }
}
