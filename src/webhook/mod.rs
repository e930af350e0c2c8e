//! The admission webhook: it holds work as it is created, and keeps tenants from releasing it.
//!
//! `registration` says which requests the API server sends, and to which [`Hook`]. `review` reads
//! what a hook needs to know, and hands it to a pure rule in `jobs`, `adapted`, `groups`, `pods`,
//! `inheritance`, `strangers`, `templates` or `unlabelled`. No request leaves a trace, so any replica can answer any.
//!
//! Objects stay plain JSON, so that a patch never touches a field that this version does not know.

mod adapted;
mod certificate;
mod fields;
mod groups;
mod in_use;
mod inheritance;
mod jobs;
mod owners;
mod pods;
mod reapply;
mod refusal;
pub mod registration;
mod replacements;
mod review;
mod server;
mod strangers;
mod templates;
mod unlabelled;
mod validation;
mod workloads;

pub use certificate::Source;
pub use fields::is_object_name;
pub use server::{Server, StartError, in_process};

/// One question that the API server asks. Each has a path of its own.
#[derive(Clone, Copy, Debug)]
enum Hook {
    DefaultQueue,
    SuspendJob,
    HoldAdapted,
    GatePod,
    DisownPod,
    ReapplyPod,
    LabelTemplate,
    LabelJobTemplate,
    InheritQueue,
    GuardScale,
    GuardChildJob,
    GuardJob,
    GuardAdapted,
    GuardPod,
    GuardGroup,
    GuardWorkload,
    Validate,
    AddFinalizer,
    CheckTemplates,
    GateReplacement,
    GuardReplacement,
    RefuseStranger,
}

impl Hook {
    const ALL: [Self; 22] = [
        Self::GuardWorkload,
        Self::Validate,
        Self::AddFinalizer,
        Self::DefaultQueue,
        Self::SuspendJob,
        Self::GatePod,
        Self::DisownPod,
        Self::ReapplyPod,
        Self::LabelTemplate,
        Self::LabelJobTemplate,
        Self::InheritQueue,
        Self::GuardScale,
        Self::GuardChildJob,
        Self::HoldAdapted,
        Self::GuardAdapted,
        Self::GuardJob,
        Self::GuardPod,
        Self::GuardGroup,
        Self::CheckTemplates,
        Self::GateReplacement,
        Self::GuardReplacement,
        Self::RefuseStranger,
    ];

    fn path(self) -> &'static str {
        match self {
            Self::DefaultQueue => "/default-queue",
            Self::SuspendJob => "/suspend-job",
            Self::GatePod => "/gate-pod",
            Self::DisownPod => "/disown-pod",
            Self::ReapplyPod => "/reapply-pod",
            Self::LabelTemplate => "/label-template",
            Self::HoldAdapted => "/hold-kind",
            Self::GuardAdapted => "/guard-kind",
            Self::GuardJob => "/guard-job",
            Self::GuardPod => "/guard-pod",
            Self::GuardGroup => "/guard-group",
            Self::GuardWorkload => "/guard-workload",
            Self::Validate => "/validate",
            Self::AddFinalizer => "/add-finalizer",
            Self::CheckTemplates => "/check-templates",
            Self::GateReplacement => "/gate-replacement",
            Self::GuardReplacement => "/guard-replacement",
            Self::RefuseStranger => "/refuse-kind",
            Self::LabelJobTemplate => "/label-job-template",
            Self::InheritQueue => "/inherit-queue",
            Self::GuardScale => "/guard-scale",
            Self::GuardChildJob => "/guard-child-job",
        }
    }
}
