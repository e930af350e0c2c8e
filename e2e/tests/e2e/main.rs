//! End-to-end tests: Muster, seen only through the API.
//!
//! Most stories run it in this process, against an in-memory API and a virtual clock. Those that need what only
//! Kubernetes has, and a sample of the others, run the binary against a real control plane, which they share.
//! `make test TEST=word` runs the tests with that word in their name. [`support::Story`] is where to start reading.

mod support;

mod adapted;
mod admission;
mod admission_checks;
mod adoption;
mod against_twins;
mod bad_input;
mod budgets;
mod capacity;
mod certificates;
mod chart;
mod command_line;
mod configuration;
mod coscheduling;
mod counting;
mod devices;
mod draining;
mod elastic;
mod fair_sharing;
mod faults;
mod flavors;
mod foreign_workloads;
mod gang_members;
mod gang_nodes;
mod gang_rollback;
mod gang_waiting;
mod gathered_edges;
mod gathered_pods;
mod inspect;
mod isolation;
mod job_edits;
mod job_endings;
mod job_lifecycle;
mod job_replacements;
mod job_resource_quota;
mod leadership;
mod local_cluster;
mod metrics;
mod migration;
mod more_kinds;
mod notices;
mod partial_admission;
mod plain_pods;
mod pods_ready;
mod prebuilt;
mod preemption;
mod priorities;
mod privileges;
mod program_lookup;
mod provisioning;
mod quantities;
mod queue_policy;
mod queue_status;
mod rendezvous;
mod restarts;
mod retention;
mod schemas;
mod simulation;
mod stopping;
mod switching;
mod tekton;
mod topology;
mod uninstall;
mod webhook;
