//! The story of `config/samples`. Each line of it is printed only once the cluster has shown it.

use std::{collections::BTreeSet, time::Instant};

use anyhow::{Result, ensure};
use muster_e2e::{
    Change, Cluster, History, Journal, View,
    kinds::{CLUSTER_QUEUE, POD, WORKLOAD},
    kubelet::Node,
    quantity::millis,
    wait,
};

/// The sum of the two teams' quotas in `00-queues.yaml`.
const COHORT_CPU: u32 = 8;

pub fn run(cluster: &Cluster) -> Result<()> {
    let watch = |namespace| Journal::start(cluster.client(), namespace, &[POD, WORKLOAD]);
    let demo = Demo {
        cluster,
        began: Instant::now(),
        team_a: watch("team-a")?,
        team_b: watch("team-b")?,
        research: watch("research")?,
        vision: watch("vision")?,
        speech: watch("speech")?,
    };
    demo.admit()?;
    demo.borrow()?;
    demo.preempt()?;
    demo.hold_a_gang()?;
    demo.wait_for_a_node()?;
    demo.take_a_rack()?;
    println!();
    demo.kubectl("get clusterqueues")?;
    demo.kubectl("get workloads --all-namespaces")?;
    println!("\nThat is all. `make cluster` leaves a cluster like this one up for you to try.");
    Ok(())
}

struct Demo<'a> {
    cluster: &'a Cluster,
    began: Instant,
    team_a: Journal,
    team_b: Journal,
    research: Journal,
    vision: Journal,
    speech: Journal,
}

impl Demo<'_> {
    fn admit(&self) -> Result<()> {
        println!("\n1. Admit. Two teams have 4 CPU each, and share what they do not use.");
        self.apply("00-queues")?;
        self.apply("10-admit")?;
        self.condition(&self.team_a, "render", "Admitted=True")?;
        self.running(&self.team_a, "render", 2)
    }

    fn borrow(&self) -> Result<()> {
        println!("\n2. Borrow. Team A asks for 4 CPU more while team B is idle.");
        self.apply("20-borrow")?;
        self.condition(&self.team_a, "sweep", "Admitted=True")?;
        let queues = self.cluster.client().of(CLUSTER_QUEUE, "");
        wait::until("team-a shows that it borrows 4 CPU", || {
            let queue = queues.get("team-a")?.unwrap_or_default();
            let mut usage = queue.items("/status/flavorsUsage/0/resources").iter();
            Ok(usage.any(|used| used["name"] == "cpu" && millis(&used["borrowed"]) == 4000).then_some(()))
        })?;
        self.say("team-a", "borrows 4 CPU from the cohort");
        self.running(&self.team_a, "sweep", 2)
    }

    fn preempt(&self) -> Result<()> {
        println!("\n3. Preempt. Team B wants its quota back, and the borrower takes 8 s to exit.");
        self.apply("30-preempt")?;
        self.condition(&self.team_a, "sweep", "Preempted=True/InCohortReclamation")?;
        let evicted = self.condition(&self.team_a, "sweep", "Evicted=True/Preempted")?;
        ensure!(evicted.has_admission(), "sweep lost its quota while its pods ran");
        self.condition(&self.team_b, "report", "QuotaReserved=False/WaitingForPreemptedWorkloads")?;
        self.team_a.first("sweep's pods terminate", POD, |pod| pod.made_for() == "sweep" && pod.is_terminating())?;
        self.say("sweep", "its pods are terminating, and it stays charged for them");

        let requeued = self.condition(&self.team_a, "sweep", "Requeued=True/Preempted")?;
        let admitted = self.condition(&self.team_b, "report", "Admitted=True")?;
        let team_a = self.team_a.history()?;
        for moment in [requeued, admitted] {
            let left = team_a.up_to(&moment).live_pods("sweep").len();
            ensure!(left == 0, "sweep's quota was released while {left} of its pods lived");
        }
        self.running(&self.team_b, "report", 2)?;

        let both = History::merge([self.team_a.history()?, self.team_b.history()?]);
        let peak = both.check_quota("cpu", COHORT_CPU)? / 1000;
        self.say("cohort", &format!("live pods never asked for more than {peak} of {COHORT_CPU} CPU"));
        Ok(())
    }

    fn hold_a_gang(&self) -> Result<()> {
        println!("\n4. Hold a gang. A ResourceQuota of 5 CPU has 3 in use, and a gang needs 4.");
        self.apply("40-resource-quota")?;
        self.running(&self.research, "prepare", 3)?;
        self.apply("50-gang")?;
        self.condition(&self.research, "train", "QuotaReserved=False/WaitingForResourceQuota")?;
        self.say("train", "2 of its 4 pods would fit, so it creates none");

        self.condition(&self.research, "train", "Admitted=True")?;
        let first = self.research.first("train has a pod", POD, |pod| pod.made_for() == "train")?;
        let in_use = self.research.history()?.up_to(&first).live_pods("prepare").len();
        ensure!(in_use <= 1, "train made a pod while only {} CPU were free", 5 - in_use);
        self.say("prepare", "has ended and made room");
        self.running(&self.research, "train", 4)
    }

    fn wait_for_a_node(&self) -> Result<()> {
        println!("\n5. Wait for a node. Three 4-CPU nodes and 12 CPU of quota, for a Job of four 3-CPU pods.");
        let small = |name| Node::new(name).offering("cpu", "4").labelled("pool", "small").tainted("pool", "small");
        self.cluster.add_nodes(&["small-1", "small-2", "small-3"].map(small))?;
        self.apply("60-fragmented-nodes")?;
        let waiting = "QuotaReserved=False/WaitingForNodes";
        let held = self.vision.first("3 of segment's pods fit", WORKLOAD, |workload| {
            workload.shows(waiting) && workload.message(waiting).starts_with("3 of 4 pods fit.")
        })?;
        self.say("segment", &format!("{waiting}: {}", held.message(waiting)));
        ensure!(self.vision.history()?.pods("segment").is_empty(), "segment made pods that could not all be placed");
        self.say("segment", "the quota adds up but the nodes do not, so it creates no pod");

        self.cluster.add_nodes(&[small("small-4")])?;
        self.say("small-4", "has joined the cluster");
        self.condition(&self.vision, "segment", "Admitted=True")?;
        self.running(&self.vision, "segment", 4)
    }

    fn take_a_rack(&self) -> Result<()> {
        println!("\n6. Take a rack. The racks a and b have two 8-GPU nodes each, and a gang needs a whole rack.");
        let node = |name: &str| {
            let node = Node::new(name).offering("nvidia.com/gpu", "8").labelled("example.com/rack", &name[..1]);
            node.labelled("pool", "racks").tainted("pool", "racks")
        };
        self.cluster.add_nodes(&["a1", "a2", "b1", "b2"].map(node))?;
        self.apply("80-racks")?;
        let (small, first) = (self.placed("probe", 3)?, self.placed("pretrain", 2)?);
        ensure!(small.len() == 1, "probe was not packed");
        ensure!(first == ["a1", "a2"] || first == ["b1", "b2"], "pretrain is not in one rack");

        self.apply("90-take-a-rack")?;
        self.condition(&self.speech, "probe", "Preempted=True/InClusterQueue")?;
        let second = self.placed("finetune", 2)?;
        ensure!(second.contains(&small[0]) && second[0][..1] == second[1][..1], "finetune is not in probe's rack");
        self.condition(&self.speech, "probe", "QuotaReserved=False/WaitingForNodes").map(drop)
    }

    /// Waits until so many pods run, and returns their nodes.
    fn placed(&self, owner: &str, count: usize) -> Result<Vec<String>> {
        self.running(&self.speech, owner, count)?;
        let pods = self.speech.history()?.live_pods(owner);
        let nodes = Vec::from_iter(BTreeSet::from_iter(pods.iter().map(|pod| pod.text("/spec/nodeName").to_owned())));
        self.say(owner, &format!("is on {}", nodes.join(" and ")));
        Ok(nodes)
    }

    fn apply(&self, sample: &str) -> Result<()> {
        self.kubectl(&format!("apply -f config/samples/{sample}.yaml"))
    }

    fn kubectl(&self, args: &str) -> Result<()> {
        println!("$ kubectl {args}");
        let output = self.cluster.server().kubectl(&args.split(' ').collect::<Vec<_>>())?;
        output.lines().for_each(|line| println!("  {line}"));
        Ok(())
    }

    /// Waits until the Workload of `owner` shows a condition, and prints it.
    fn condition(&self, journal: &Journal, owner: &str, pattern: &str) -> Result<Change> {
        let workload = journal.first(&format!("{owner} shows {pattern}"), WORKLOAD, |workload| {
            workload.text("/metadata/ownerReferences/0/name") == owner && workload.shows(pattern)
        })?;
        self.say(owner, &format!("{pattern}: {}", workload.message(pattern)));
        Ok(workload)
    }

    fn running(&self, journal: &Journal, owner: &str, count: usize) -> Result<()> {
        journal.until(&format!("{owner} runs {count} pods"), |history| {
            let pods = history.live_pods(owner);
            (pods.iter().filter(|pod| pod.phase() == "Running").count() == count).then_some(())
        })?;
        self.say(owner, &format!("{count} pods are running"));
        Ok(())
    }

    fn say(&self, subject: &str, news: &str) {
        println!("  [{:4.1} s] {subject:8} {news}", self.began.elapsed().as_secs_f32());
    }
}
