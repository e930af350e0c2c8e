//! The questions that the API server asks. The name of each, in kebab case, is its path and its label in the metrics.

#[derive(Clone, Copy, Debug, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Hook {
    AddFinalizer,
    AnswerInquiry,
    CheckTemplates,
    DefaultQueue,
    DisownPod,
    GatePod,
    GateReplacement,
    GuardChildJob,
    GuardGroup,
    GuardJob,
    GuardKind,
    GuardPod,
    GuardReplacement,
    GuardTopology,
    GuardScale,
    GuardWorkload,
    HoldKind,
    InheritQueue,
    LabelGroupTemplates,
    LabelJobTemplate,
    LabelTemplate,
    ReapplyPod,
    RefuseKind,
    SuspendJob,
    Validate,
}

impl Hook {
    pub fn path(self) -> String {
        format!("/{}", <&str>::from(self))
    }
}
