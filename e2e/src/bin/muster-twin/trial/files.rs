//! Sends the user's file to both sides, in the requests that kubectl and GitOps tools make.

use anyhow::{Result, bail, ensure};
use kube::{
    api::{Patch, PatchParams, PostParams},
    core::Request,
};
use muster_e2e::{View, kinds};
use serde_json::{Value, json};

use super::Trial;
use crate::{
    case::size,
    side::Side,
    stage::{PLAIN, QUEUED},
    step::Way,
};

const MANAGER: &str = "user";

impl Trial<'_> {
    /// `suspend: true` in a file is how a Job is handed to a queue. Without one, it would never start.
    fn file_for(&self, side: &Side, file: &Value) -> Value {
        let mut file = file.clone();
        if side.namespace == QUEUED {
            file["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = self.case.name.as_str().into();
        } else if self.is_held || file["spec"]["suspend"] == true {
            file["spec"]["suspend"] = self.is_held.into();
        }
        file
    }

    pub(super) fn submit(&mut self, applies: bool) -> Result<()> {
        for (side, file) in [&self.plain, &self.queued].map(|side| (side.namespace, self.file_for(side, &self.file))) {
            let jobs = self.stage.all(kinds::JOB, side);
            self.wrote(&if applies { jobs.apply(MANAGER, &file)? } else { jobs.create(file)? });
        }
        Ok(())
    }

    /// Both sides must take an edit, or both refuse it. One that raises the Job's size may suspend the queued Job,
    /// and then suspends the other as well.
    pub(super) fn edit(&mut self, way: Way, edit: &Value) -> Result<()> {
        let mut file = self.file.clone();
        json_patch::merge(&mut file, edit);
        let queued = self.send(&self.queued, way, &file, edit)?;
        let mut edit = edit.clone();
        if let Ok(job) = &queued
            && job.at("/spec/suspend") == true
            && !self.is_held
            && !self.plain.is_ending()
        {
            ensure!(size(&job["spec"]) > size(self.queued.job.at("/spec")), "it is suspended, and has not grown");
            self.is_held = true;
            edit["spec"]["suspend"] = true.into();
        }
        match (self.send(&self.plain, way, &file, &edit)?, queued) {
            (Ok(plain), Ok(queued)) => {
                self.wrote(&plain);
                self.wrote(&queued);
                self.file = file;
            }
            (Err(_), Err(refusal)) => self.story.push(format!("  both refuse it: {refusal}")),
            (Ok(_), Err(refusal)) => bail!("it is refused only with a queue: {refusal}"),
            (Err(refusal), Ok(_)) => bail!("it is refused only without a queue: {refusal}"),
        }
        Ok(())
    }

    pub(super) fn suspend_plain(&mut self, suspend: bool) -> Result<()> {
        self.is_held = suspend;
        if !self.plain.is_ending() {
            let patch = json!({"spec": {"suspend": suspend}});
            self.wrote(&self.stage.all(kinds::JOB, PLAIN).patch(&self.case.name, &patch)?.unwrap_or_default());
        }
        Ok(())
    }

    /// The stored Job, or the API server's refusal.
    fn send(&self, side: &Side, way: Way, file: &Value, edit: &Value) -> Result<Result<Value, String>> {
        let (name, mut file) = (&self.case.name, self.file_for(side, file));
        let jobs = Request::new(format!("/apis/batch/v1/namespaces/{}/jobs", side.namespace));
        let request = match way {
            _ if self.case.only_applies => {
                // The trial's own suspensions make it a manager of the unqueued Job.
                let params = PatchParams { force: side.namespace == PLAIN, ..PatchParams::apply(MANAGER) };
                jobs.patch(name, &params, &Patch::Apply(file))?
            }

            Way::Patch => jobs.patch(name, &PatchParams::default(), &Patch::Merge(edit))?,
            // kubectl sends those of the file's fields that differ from the live object, to the same effect.
            Way::ClientSideApply => jobs.patch(name, &PatchParams::default(), &Patch::Strategic(file))?,
            Way::ServerSideApply => jobs.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(file))?,
            Way::Replace => {
                // No Job can be replaced without the selector that the API server gave it.
                file["spec"]["selector"] = side.job.at("/spec/selector").clone();
                let labels = side.job.at("/spec/template/metadata/labels").as_object().into_iter().flatten();
                for (key, value) in
                    labels.filter(|(key, _)| key.ends_with("controller-uid") || key.ends_with("job-name"))
                {
                    file["spec"]["template"]["metadata"]["labels"][key] = value.clone();
                }
                jobs.replace(name, &PostParams::default(), serde_json::to_vec(&file)?)?
            }
        };
        match self.stage.send(request) {
            Err(kube::Error::Api(status)) if status.code < 500 => Ok(Err(status.message)),
            answer => Ok(Ok(answer?)),
        }
    }
}
