//! What a rendezvous promises: each member is made with the name and rank of its place, and its group has its Service.

use muster_e2e::{View, kinds::*};

use super::{Observer, Step, Verdict, require};

impl Observer {
    pub(super) fn judge_rank(&mut self, step: &Step) -> Verdict {
        let pod = step.change;
        let is_new = pod.kind == POD && step.after.live() > step.before.live();
        let is_its_group = |it: &&muster_e2e::Change| it.kind == POD_GROUP && it.at("/spec/rendezvous").is_object();
        let Some(group) = step.after.objects().find(is_its_group).filter(|_| is_new) else { return Ok(()) };
        self.seen.ranked_pods += 1;
        let (subset, index) = (pod.label("muster.dev/subset"), pod.label("muster.dev/index"));
        let (subsets, pods) = (group.items("/spec/subsets"), |subset: &serde_json::Value| subset.number("/replicas"));
        let earlier: i64 = subsets.iter().take_while(|it| it.text("/name") != subset).map(pods).sum();
        let service = group.text("/status/serviceName");
        let due = [
            format!("{subset}-{index}"),
            service.into(),
            (earlier + index.parse::<i64>().unwrap_or(-1)).to_string(),
            subsets.iter().map(pods).sum::<i64>().to_string(),
            format!("{}-0.{service}.{}.svc", subsets[0].text("/name"), group.namespace()),
        ];
        let variables = pod.items("/spec/containers/0/env").iter().take(3).map(|it| it.text("/value"));
        let got =
            Vec::from_iter([pod.text("/spec/hostname"), pod.text("/spec/subdomain")].into_iter().chain(variables));
        require(got == due, 2, || format!("pod {} has {got:?}, and its place has {due:?}", pod.name()))
    }
}
