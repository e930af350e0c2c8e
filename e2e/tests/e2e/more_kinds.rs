//! LeaderWorkerSets, StatefulSets, TrainJobs, SparkApplications and AppWrappers.

mod leader_worker_sets;
mod stateful_sets;
mod wrappers;
