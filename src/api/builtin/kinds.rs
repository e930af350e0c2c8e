//! Kubernetes' own kinds that have no slim type here.

use crate::api::Kind;

const REGISTRATION: &str = "admissionregistration.k8s.io";

pub const CRON_JOB: &Kind = &Kind::new("batch", "v1", "CronJob", "cronjobs");
pub const DAEMON_SET: &Kind = &Kind::new("apps", "v1", "DaemonSet", "daemonsets");
pub const DEPLOYMENT: &Kind = &Kind::new("apps", "v1", "Deployment", "deployments");
pub const REPLICA_SET: &Kind = &Kind::new("apps", "v1", "ReplicaSet", "replicasets");
pub const EVENT: &Kind = &Kind::new("", "v1", "Event", "events");
pub const LEASE: &Kind = &Kind::new("coordination.k8s.io", "v1", "Lease", "leases");
pub const SECRET: &Kind = &Kind::new("", "v1", "Secret", "secrets");
pub const SERVICE: &Kind = &Kind::new("", "v1", "Service", "services");
pub const MUTATING_WEBHOOKS: &Kind =
    &Kind::new(REGISTRATION, "v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");
pub const VALIDATING_WEBHOOKS: &Kind =
    &Kind::new(REGISTRATION, "v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");
