//! LeaderWorkerSets, StatefulSets, TrainJobs, SparkApplications and AppWrappers.
