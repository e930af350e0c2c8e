//! Queues that admit nothing, or nothing from some namespace, and that this stalls nobody else.

use muster::engine::placement::{Requirement, Selector, Test};
use muster::engine::policy::Inactive;

use crate::support::*;

#[test]
fn a_namespace_waits_until_its_labels_match_and_holds_nobody_up() {
    let selector = Selector(vec![Requirement { key: "name".into(), test: Test::In(vec!["team".into()]) }]);
    let mut cluster = Cluster::new([queue("q", 4).strict().with(|spec| spec.namespaces = Some(selector))]);
    assert_eq!(cluster.submit(job("stranger", "q", 1).namespace("other")), NOTHING);
    assert_eq!(cluster.why("stranger"), "The namespaceSelector of ClusterQueue q does not match namespace other");
    cluster.run([job("member", "q", 1)]);
    cluster.engine.set_namespace(&"other".into(), Some(labels("name=team")));
    assert_eq!(cluster.decide(), ["start stranger"]);
}

#[test]
fn a_queue_without_a_selector_admits_no_namespace() {
    let mut cluster = Cluster::new([queue("q", 4).with(|spec| spec.namespaces = None)]);
    assert_eq!(cluster.submit(job("any", "q", 1)), NOTHING);
    assert_eq!(cluster.wait("any").reason.code(), "Misconfigured");
}

#[test]
fn work_waits_for_its_queue_and_then_for_the_flavor() {
    let mut cluster = Cluster::new([]);
    assert_eq!(cluster.submit(job("early", "q", 1)), NOTHING);
    assert_eq!(cluster.why("early"), "ClusterQueue q does not exist");
    cluster.set_queue(queue_of("q", &[("late", "cpu=1")]));
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(cluster.why("early"), "ClusterQueue q names the ResourceFlavor late, which does not exist");
    cluster.engine.set_flavor(&"late".into(), Some(Default::default()));
    assert_eq!(cluster.decide(), ["start early"]);
}

#[test]
fn a_stopped_queue_admits_again_when_it_is_opened() {
    let mut cluster = Cluster::new([queue("q", 1).with(|spec| spec.closed = Some(Inactive::Stopped))]);
    assert_eq!(cluster.submit(job("held", "q", 1)), NOTHING);
    assert_eq!(cluster.wait("held").reason.code(), "Suspended");
    cluster.set_queue(queue("q", 1));
    assert_eq!(cluster.decide(), ["start held"]);
}

#[test]
fn a_cohort_that_is_its_own_ancestor_stalls_only_its_queues() {
    let mut cluster = Cluster::new([queue("caught", 4).under("twig"), queue("free", 4).under("sound")]);
    for (name, parent) in [("twig", "ring"), ("ring", "round"), ("round", "ring")] {
        cluster.set_cohort(name, cohort(Some(parent), 0));
    }
    cluster.arrive(job("stalled", "caught", 1));
    assert_eq!(cluster.submit(job("unharmed", "free", 1)), ["start unharmed"]);
    assert_eq!(cluster.engine.inactive(&"caught".into()), Some(&Inactive::CohortCycle("ring".into())));
    assert_eq!(cluster.why("stalled"), "ClusterQueue caught is under the cohort ring, which is its own ancestor");
    cluster.set_cohort("round", cohort(None, 0));
    assert_eq!(cluster.decide(), ["start stalled"]);
}
