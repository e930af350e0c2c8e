# The descriptions that come with Muster. docs/kinds.md explains their fields.

# These are queued unless `kinds` turns them off.
standard:
  JobSet:
    apiVersion: jobset.x-k8s.io/v1alpha2
    resource: jobsets
    hold: {field: /spec/suspend, held: true, released: false}
    podSets:
      - each: /spec/replicatedJobs
        nameFrom: /name
        template: /template/spec/template
        count:
          - {field: /replicas}
          - {field: /template/spec/parallelism, atMost: /template/spec/completions}
        ranks:
          indexLabel: batch.kubernetes.io/job-completion-index
          subGroupLabel: jobset.sigs.k8s.io/job-index
          subGroupCount: {field: /replicas}
        lateUnless: {field: /dependsOn, in: [null, []]}
        inOrderWhen: {field: /spec/startupPolicy/startupPolicyOrder, in: [InOrder]}
        # A restart makes all Jobs again, also those that were complete.
        jobsFinalWhen:
          - {field: /spec/failurePolicy/maxRestarts, in: [null, 0]}
          - {field: /spec/failurePolicy/rules, in: [null, []]}
    succeeded: [{condition: Completed}]
    failed: [{condition: Failed}]

  RayJob:
    apiVersion: ray.io/v1
    resource: rayjobs
    hold:
      field: /spec/suspend
      held: true
      released: false
      # In InteractiveMode it waits for a job, and KubeRay reads spec.suspend only once one has come.
      force:
        when: {field: /status/jobDeploymentStatus, in: [Waiting]}
        status: {jobDeploymentStatus: Suspending}
    elastic: true
    podSets:
      - name: head
        template: /spec/rayClusterSpec/headGroupSpec/template
        addedContainers:
          - when: {field: /spec/rayClusterSpec/enableInTreeAutoscaling, in: [true]}
            resourcesFrom: /spec/rayClusterSpec/autoscalerOptions/resources
            container: &autoscaler
              name: autoscaler
              resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {cpu: 500m, memory: 512Mi}}
          - when: {field: /spec/submissionMode, in: [SidecarMode]}
            container:
              name: ray-job-submitter
              resources: {requests: {cpu: 500m, memory: 200Mi}, limits: {cpu: "1", memory: 1Gi}}
      - each: /spec/rayClusterSpec/workerGroupSpecs
        nameFrom: /groupName
        template: /template
        count:
          - {field: /replicas, default: 0, atLeast: /minReplicas, atMost: /maxReplicas}
          - {field: /numOfHosts}
        emptyWhen: {field: /suspend, in: [true]}
      - name: submitter
        when: {field: /spec/submissionMode, in: [K8sJobMode, null]}
        late: true
        template: /spec/submitterPodTemplate
        defaultTemplate:
          spec:
            restartPolicy: Never
            containers:
              - name: ray-job-submitter
                resources: {requests: {cpu: 500m, memory: 200Mi}, limits: {cpu: "1", memory: 1Gi}}
        defaultImageFrom: /spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/image
    succeeded: [{field: /status/jobDeploymentStatus, in: [Complete]}]
    failed: [{field: /status/jobDeploymentStatus, in: [Failed, ValidationFailed]}]
    skip: [{field: /spec/rayClusterSpec, in: [null]}]
    unsupported:
      - when: {field: /spec/shutdownAfterJobFinishes, in: [false, null]}
        because: KubeRay can suspend a RayJob only if spec.shutdownAfterJobFinishes is true
      - when: {field: /spec/rayClusterSpec/enableInTreeAutoscaling, in: [true]}
        unless: &elastic {field: /metadata/annotations/kueue.x-k8s.io~1elastic-job, in: ["true"]}
        because: enableInTreeAutoscaling needs the annotation kueue.x-k8s.io/elastic-job, set to "true"

  RayCluster:
    apiVersion: ray.io/v1
    resource: rayclusters
    hold: {field: /spec/suspend, held: true, released: false}
    elastic: true
    podSets:
      - name: head
        template: /spec/headGroupSpec/template
        addedContainers:
          - when: {field: /spec/enableInTreeAutoscaling, in: [true]}
            resourcesFrom: /spec/autoscalerOptions/resources
            container: *autoscaler
      - each: /spec/workerGroupSpecs
        nameFrom: /groupName
        template: /template
        count:
          - {field: /replicas, default: 0, atLeast: /minReplicas, atMost: /maxReplicas}
          - {field: /numOfHosts}
        emptyWhen: {field: /suspend, in: [true]}
    unsupported:
      - when: {field: /spec/enableInTreeAutoscaling, in: [true]}
        unless: *elastic
        because: enableInTreeAutoscaling needs the annotation kueue.x-k8s.io/elastic-job, set to "true"

  PyTorchJob:
    apiVersion: kubeflow.org/v1
    resource: pytorchjobs
    hold: {field: /spec/runPolicy/suspend, held: true, released: false}
    priorityClassFrom: /spec/runPolicy/schedulingPolicy/priorityClass
    podSets:
      - {at: /spec/pytorchReplicaSpecs/Master, name: master, template: /template, count: [{field: /replicas}], ranks: &kubeflow {indexLabel: training.kubeflow.org/replica-index}}
      - {at: /spec/pytorchReplicaSpecs/Worker, name: worker, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
    succeeded: [{condition: Succeeded}]
    failed: [{condition: Failed}]

  TFJob:
    apiVersion: kubeflow.org/v1
    resource: tfjobs
    hold: {field: /spec/runPolicy/suspend, held: true, released: false}
    priorityClassFrom: /spec/runPolicy/schedulingPolicy/priorityClass
    podSets:
      - {at: /spec/tfReplicaSpecs/Chief, name: chief, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
      - {at: /spec/tfReplicaSpecs/Master, name: master, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
      - {at: /spec/tfReplicaSpecs/PS, name: ps, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
      - {at: /spec/tfReplicaSpecs/Worker, name: worker, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
      - {at: /spec/tfReplicaSpecs/Evaluator, name: evaluator, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
    succeeded: [{condition: Succeeded}]
    failed: [{condition: Failed}]

  XGBoostJob:
    apiVersion: kubeflow.org/v1
    resource: xgboostjobs
    hold: {field: /spec/runPolicy/suspend, held: true, released: false}
    priorityClassFrom: /spec/runPolicy/schedulingPolicy/priorityClass
    podSets:
      - {at: /spec/xgbReplicaSpecs/Master, name: master, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
      - {at: /spec/xgbReplicaSpecs/Worker, name: worker, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
    succeeded: [{condition: Succeeded}]
    failed: [{condition: Failed}]

  PaddleJob:
    apiVersion: kubeflow.org/v1
    resource: paddlejobs
    hold: {field: /spec/runPolicy/suspend, held: true, released: false}
    priorityClassFrom: /spec/runPolicy/schedulingPolicy/priorityClass
    podSets:
      - {at: /spec/paddleReplicaSpecs/Master, name: master, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
      - {at: /spec/paddleReplicaSpecs/Worker, name: worker, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
    succeeded: [{condition: Succeeded}]
    failed: [{condition: Failed}]

  JAXJob:
    apiVersion: kubeflow.org/v1
    resource: jaxjobs
    hold: {field: /spec/runPolicy/suspend, held: true, released: false}
    priorityClassFrom: /spec/runPolicy/schedulingPolicy/priorityClass
    podSets:
      - {at: /spec/jaxReplicaSpecs/Worker, name: worker, template: /template, count: [{field: /replicas}], ranks: *kubeflow}
    succeeded: [{condition: Succeeded}]
    failed: [{condition: Failed}]

  MPIJob:
    apiVersion: kubeflow.org/v2beta1
    resource: mpijobs
    hold: {field: /spec/runPolicy/suspend, held: true, released: false}
    priorityClassFrom: /spec/runPolicy/schedulingPolicy/priorityClass
    podSets:
      - {at: /spec/mpiReplicaSpecs/Launcher, name: launcher, template: /template, late: true, heldJob: launcher}
      - at: /spec/mpiReplicaSpecs/Worker
        name: worker
        template: /template
        count: [{field: /replicas, default: 0}]
        ranks: {indexLabel: training.kubeflow.org/replica-index, fromOneWhen: {field: /spec/runLauncherAsWorker, in: [true]}}
    succeeded: [{condition: Succeeded}]
    failed: [{condition: Failed}]

  TrainJob:
    apiVersion: trainer.kubeflow.org/v1alpha1
    resource: trainjobs
    hold: {field: /spec/suspend, held: true, released: false}
    podsFrom: TrainJob
    succeeded: [{condition: Complete}]
    failed: [{condition: Failed}]

  AppWrapper:
    apiVersion: workload.codeflare.dev/v1beta2
    resource: appwrappers
    hold: {field: /spec/suspend, held: true, released: false}
    podsFrom: AppWrapper
    succeeded: [{field: /status/phase, in: [Succeeded]}]
    failed: [{field: /status/phase, in: [Failed]}]

  SparkApplication:
    apiVersion: sparkoperator.k8s.io/v1beta2
    resource: sparkapplications
    hold: {field: /spec/suspend, held: true, released: false}
    podsFrom: SparkApplication
    # SUBMISSION_FAILED may be tried again, and turns into FAILED if not.
    succeeded: [{field: /status/applicationState/state, in: [COMPLETED]}]
    failed: [{field: /status/applicationState/state, in: [FAILED]}]
    unsupported:
      - when: {field: /spec/mode, in: [client, in-cluster-client]}
        because: its spec.mode must be cluster, so that its driver is a pod
      - when: {field: /spec/dynamicAllocation/enabled, in: [true]}
        because: &dynamic dynamic allocation would add executors without quota
      - when: {field: /spec/sparkConf/spark.dynamicAllocation.enabled, in: ["true", "True", "TRUE"]}
        because: *dynamic
      - when: {field: /kind, in: [SparkApplication]}
        unless: {field: /spec/nodeSelector, in: [null]}
        because: its operator allows no flavor beside spec.nodeSelector, so move that to spec.driver and spec.executor

# These are queued only if `kinds` turns them on, since other controllers and Muster's gates on pods also queue them.
optional:
  TaskRun:
    apiVersion: tekton.dev/v1
    resource: taskruns
    hold: {field: /spec/status, held: TaskRunPending, cancelled: TaskRunCancelled}
    stop: {value: TaskRunCancelled, messageField: /spec/statusMessage}
    podsLike: TektonTaskRun
    podMarks: Inherited
    succeeded: [{condition: Succeeded}]
    failed: [{condition: Succeeded, status: "False"}]

  PipelineRun:
    apiVersion: tekton.dev/v1
    resource: pipelineruns
    hold: {field: /spec/status, held: PipelineRunPending, cancelled: Cancelled}
    stop: {value: CancelledRunFinally}
    podsLike: TektonPipelineRun
    podMarks: Inherited
    succeeded: [{condition: Succeeded}]
    failed: [{condition: Succeeded, status: "False"}]

# One of these that names a queue is refused, unless `kinds` describes it, or turns it off for another controller.
refused:
  # This one needs no description, and is here so that it can be turned off.
  LeaderWorkerSet: {group: leaderworkerset.x-k8s.io, version: v1, resource: leaderworkersets}
  MPIJob: {group: kubeflow.org, version: v1, resource: mpijobs}
