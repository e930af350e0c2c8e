//! Kueue's feature gates. Muster has none, so each passes only with a value that describes what Muster does anyway.

use super::section::Section;

/// Muster behaves as with these on.
const ON: &str = "AdmissionFairSharing AdmissionGatedBy AssignQueueLabelsForPods CleanupProvisioningRequestsOnEviction \
    FairSharingPreemptWithinNominal FairSharingPrioritizeNonBorrowing FinishOrphanedWorkloads FlavorFungibility \
    HierarchicalCohorts KueueDRAIntegration KueueDRAIntegrationExtendedResource KueueDRAIntegrationPartitionableDevices \
    LendingLimit ManagedJobsNamespaceSelectorAlwaysRespected ObjectRetentionPolicies PartialAdmission \
    PrioritySortingWithinCohort QuotaCheckStrategy ReclaimablePods TASFailedNodeReplacement TASHandleOverlappingFlavors \
    TASMultiLayerTopology TASReplaceNodeOnNodeTaints TASReplaceNodeOnPodTermination TopologyAwareScheduling";

/// And as with these off.
const OFF: &str = "ConcurrentAdmission DisableWaitForPodsReady FailureRecoveryPolicy FastQuotaReleaseInPodIntegration \
    KueueDRAIntegrationConsumableCapacity PrioritizePreemptorWorkloads PriorityBoost TASBalancedPlacement \
    TASReplaceNodeDueToNotReadyOverFixedTime TASRespectNodeAffinityPreferred";

/// These choose among Kueue's own algorithms, checks and reports, or allow what work must still ask for.
const MOOT: &str = "CustomMetricLabels DeferRayServiceFinalizationForRedisCleanup ElasticJobsViaWorkloadSlices \
    ElasticJobsViaWorkloadSlicesWithTAS FlavorFungibilityPreserveScanProgress KueueDRARejectWorkloadsWhenDRADisabled \
    LWSImmutableGroupSize LocalQueueMetrics MetricForWorkloadCreationLatency MetricsForCohorts \
    PodIntegrationValidateGroupOwner RecomputeAssignmentUponPreemptionTargetsOverlap \
    RejectUpdatesToCQWithInvalidOnFlavors RemoveFinalizersWithStrictPatch SchedulerLibraryIntegration \
    SchedulingEquivalenceHashing ShortWorkloadNames SkipAncestorCheckForDeletedWorkloads \
    SkipReassignmentForPodOwnedWorkloads SparkApplicationIntegration TASAssignmentsEncodingByHostnamePrefix \
    TASCacheNodeMatchResults TASCacheTopologyTree TASCachingRemainingResources TASFailedNodeReplacementFailFast \
    TASProfileMixed TASRecomputeAssignmentWithinSchedulingCycle TASValidateWorkloadSliceSize TLSOptions \
    UnadmittedWorkloadsExplicitStatus UnadmittedWorkloadsObservability ValidateRayAndSparkJobUpdates \
    VectorizedResourceRequests VisibilityOnDemand WorkloadIdentifierAnnotations WorkloadPriorityClassDefaulting \
    WorkloadRequestUseMergePatch WorkloadValidateResourcesAreNonNegative WorkloadValidationForPodSetMetadata";

pub fn read(gates: &mut Section) {
    for name in gates.names() {
        let is_in = |list: &str| list.split_whitespace().any(|known| known == name);
        match gates.take(&name) {
            None => {}
            Some(true) if is_in(ON) => {}
            Some(false) if is_in(OFF) => {}
            Some(false) if is_in(ON) => gates.refuse(&name, "Muster always does this, and cannot turn it off"),
            Some(true) if is_in(OFF) => gates.refuse(&name, "Muster does not have this feature"),
            Some(_) if is_in(MOOT) || name.starts_with("MultiKueue") => gates.note(&name, "it has no effect in Muster"),
            Some(_) => gates.refuse(&name, "Muster knows no such gate, and cannot tell what it would change"),
        }
    }
}
