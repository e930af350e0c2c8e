//! What an administrator does to nodes and objects that are in use. Each edit lasts a moment, and is then undone.

mod nodes;
mod racks;

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use kube::api::DeleteParams;
use muster_e2e::{Cluster, View, kinds::*};
use serde_json::{Value, json};

use crate::{
    stage::{self, CHECKS, MOVABLE, NODES, PRIORITIES, RESERVED, SPOT, TEAMS, Team},
    user::{User, insist},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    DeadNode,
    DrainNode,
    DeleteNode,
    DeadHost,
    CordonHost,
    DrainHost,
    ReplaceHost,
    LoseRack,
    AddRack,
    MaintainHost,
    LowerQuota,
    HoldClusterQueue,
    DrainClusterQueue,
    MoveClusterQueue,
    DeleteClusterQueue,
    DeleteFlavor,
    DeleteCheck,
    MoveCohort,
    DeleteCohort,
    HoldLocalQueue,
    DrainLocalQueue,
    DeleteLocalQueue,
    RelabelFlavor,
    SilenceCheck,
    ChangeClass,
    DeleteClass,
    SpendBudget,
}

use Edit::*;

/// Lanes run side by side, so no two of them write one object.
const LANES: [&[Edit]; 4] = [
    &[DeadNode, DrainNode, DeleteNode],
    &[DeadHost, CordonHost, DrainHost, ReplaceHost, LoseRack, AddRack, MaintainHost],
    &[LowerQuota, HoldClusterQueue, DrainClusterQueue, MoveClusterQueue, DeleteClusterQueue, DeleteFlavor, DeleteCheck],
    &[
        MoveCohort,
        DeleteCohort,
        HoldLocalQueue,
        DrainLocalQueue,
        DeleteLocalQueue,
        RelabelFlavor,
        SilenceCheck,
        ChangeClass,
        DeleteClass,
        SpendBudget,
    ],
];

/// By lane, in rounds that have one of each kind.
pub fn plan(rng: &mut Rng, count: u32) -> [Vec<Edit>; 4] {
    let rounds = std::iter::repeat_with(|| {
        let mut round = LANES.concat();
        // A dead node takes longest, so it stays first.
        rng.shuffle(&mut round[1..]);
        round
    });
    let edits: Vec<_> = rounds.flatten().take(count as usize).collect();
    LANES.map(|lane| edits.iter().copied().filter(|edit| lane.contains(edit)).collect())
}

pub struct Administrator<'a> {
    pub cluster: &'a Cluster,
    pub user: &'a User<'a>,
    pub rng: Rng,
}

impl Administrator<'_> {
    pub fn make(&mut self, edit: Edit) -> Result<()> {
        // Every edit draws the same numbers, so that the seed fixes them whatever the kinds.
        let (team, cohort) = (&TEAMS[self.rng.usize(..TEAMS.len())], &stage::cohorts()[self.rng.usize(..2)]);
        let (length, value) = (Duration::from_millis(self.rng.u64(300..1500)), self.rng.i32(101..200));
        let act = Act { edit, cluster: self.cluster, user: self.user, length };
        let (queue, door) = (team.cluster_queue(), team.local_queue());
        match edit {
            DeadNode => act.kill_node(&act.busiest(&NODES)?),
            DrainNode => act.drain_node(&act.busiest(&NODES)?),
            DeleteNode => act.delete_node(),
            DeadHost => act.kill_node(&act.busiest_host()?),
            CordonHost => act.cordon_host(),
            DrainHost => act.drain_node(&act.busiest_host()?),
            ReplaceHost => act.replace_host(),
            LoseRack => act.lose_rack(),
            AddRack => act.add_rack(),
            MaintainHost => act.maintain_host(),
            SpendBudget => {
                let spent = json!({"limits": [{"resource": "cpu", "hours": "0"}], "whenSpent": "Drain"});
                act.change(BUDGET, "", &team.budget(), spent)
            }
            LowerQuota => {
                let halve = |limit: Option<u32>| limit.map(|limit| limit / 2);
                let lower = team.cluster_queue_with(|it| Some((it.0, it.1 / 2, halve(it.2), halve(it.3))), |_| true);
                act.change(CLUSTER_QUEUE, "", &queue, lower["spec"].clone())
            }
            HoldClusterQueue => act.change(CLUSTER_QUEUE, "", &queue, json!({"stopPolicy": "Hold"})),
            DrainClusterQueue => act.change(CLUSTER_QUEUE, "", &queue, json!({"stopPolicy": "HoldAndDrain"})),
            MoveClusterQueue => {
                let other = if team.cohort == Some("south") { "grove" } else { "south" };
                act.change(CLUSTER_QUEUE, "", &queue, json!({"cohortName": other}))
            }
            // A queue stays until its work has ended, and a resident of this one never ends.
            DeleteClusterQueue if team.name == MOVABLE => act.replace(CLUSTER_QUEUE, "", &TEAMS[5].cluster_queue()),
            DeleteClusterQueue => act.replace(CLUSTER_QUEUE, "", &queue),
            DeleteFlavor => act.retire(RESOURCE_FLAVOR, &stage::flavor(SPOT), |team| {
                team.cluster_queue_with(
                    |quota| Some(*quota).filter(|quota| quota.0 != SPOT),
                    |name| name != CHECKS[1].0,
                )
            }),
            DeleteCheck => act.retire(ADMISSION_CHECK, &stage::check(CHECKS[1].0), |team| {
                team.cluster_queue_with(|quota| Some(*quota), |name| name != CHECKS[1].0)
            }),
            MoveCohort => act.change(COHORT, "", &stage::cohorts()[0], json!({"parentName": "south"})),
            DeleteCohort => act.replace(COHORT, "", cohort),
            HoldLocalQueue => act.change(LOCAL_QUEUE, team.name, &door, json!({"stopPolicy": "Hold"})),
            DrainLocalQueue => act.change(LOCAL_QUEUE, team.name, &door, json!({"stopPolicy": "HoldAndDrain"})),
            DeleteLocalQueue => act.replace(LOCAL_QUEUE, team.name, &door),
            RelabelFlavor => {
                let mut flavor = stage::flavor(RESERVED);
                flavor["spec"]["nodeLabels"]["zone"] = Value::Null;
                act.change(RESOURCE_FLAVOR, "", &flavor, json!({"nodeLabels": {"zone": "one"}}))
            }
            SilenceCheck => act.silence_check(CHECKS[0].0),
            ChangeClass => {
                let (name, value) = PRIORITIES[1];
                act.toggle(WORKLOAD_PRIORITY_CLASS, "", &stage::class(name, 1), &stage::class(name, value))
            }
            // It stays the highest, with another value that its Workloads must come to have.
            DeleteClass => act.replace(WORKLOAD_PRIORITY_CLASS, "", &stage::class(PRIORITIES[2].0, value)),
        }
    }
}

/// One edit under way.
struct Act<'a> {
    edit: Edit,
    cluster: &'a Cluster,
    user: &'a User<'a>,
    /// How long it lasts once it is in force.
    length: Duration,
}

impl Act<'_> {
    /// Does something between two lines of the run's story.
    fn told(&self, subject: &str, act: impl FnOnce() -> Result<()>) -> Result<()> {
        self.user.books().stories.note(format!("{:?} of {subject}", self.edit));
        act()?;
        self.user.books().stories.note(format!("{:?} of {subject} is undone", self.edit));
        Ok(())
    }

    fn change(&self, kind: Kind, namespace: &str, object: &Value, spec: Value) -> Result<()> {
        self.toggle(kind, namespace, &json!({"metadata": object["metadata"], "spec": spec}), object)
    }

    fn toggle(&self, kind: Kind, namespace: &str, patch: &Value, undo: &Value) -> Result<()> {
        self.told(format!("{namespace}/{}", patch.name()).trim_start_matches('/'), || {
            self.user.patch(kind, namespace, patch)?;
            self.user.pause(self.length)?;
            self.user.patch(kind, namespace, undo)
        })
    }

    fn replace(&self, kind: Kind, namespace: &str, object: &Value) -> Result<()> {
        self.told(format!("{namespace}/{}", object.name()).trim_start_matches('/'), || {
            self.user.delete(kind, namespace, object.name(), &DeleteParams::default())?;
            self.make_again(kind, namespace, object)
        })
    }

    /// Deletes a flavor or a check, which goes only once no queue names it.
    fn retire(&self, kind: Kind, object: &Value, without: impl Fn(&Team) -> Value) -> Result<()> {
        let teams = || TEAMS.iter().filter(|team| without(team) != team.cluster_queue());
        self.told(object.name(), || {
            self.user.delete(kind, "", object.name(), &DeleteParams::default())?;
            teams().try_for_each(|team| self.user.patch(CLUSTER_QUEUE, "", &without(team)))?;
            self.make_again(kind, "", object)?;
            if kind == ADMISSION_CHECK {
                self.set_check(object.name(), true)?;
            }
            teams().try_for_each(|team| self.user.patch(CLUSTER_QUEUE, "", &team.cluster_queue()))
        })
    }

    fn make_again(&self, kind: Kind, namespace: &str, object: &Value) -> Result<()> {
        self.user.until("it is gone", |books| books.setting(kind, namespace, object.name()).is_none())?;
        self.user.pause(self.length)?;
        self.user.create(kind, namespace, object)?;
        self.user.until("it is back", |books| books.setting(kind, namespace, object.name()).is_some())
    }

    fn silence_check(&self, check: &str) -> Result<()> {
        self.told(check, || {
            self.set_check(check, false)?;
            self.user.pause(self.length)?;
            self.set_check(check, true)
        })
    }

    fn set_check(&self, name: &str, active: bool) -> Result<()> {
        insist(|| self.user.client.of(ADMISSION_CHECK, "").patch_status(name, stage::check_status(active)))
    }
}
