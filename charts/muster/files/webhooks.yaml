apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: muster
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /label-job-template
  failurePolicy: Fail
  matchConditions:
  - expression: "!(object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') in ['', object.spec.jobTemplate.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')]) || !(object.?metadata.?labels[?'kueue.x-k8s.io/priority-class'].orValue('') in ['', object.spec.jobTemplate.?metadata.?labels[?'kueue.x-k8s.io/priority-class'].orValue('')]) || !(object.?metadata.?labels[?'kueue.x-k8s.io/max-exec-time-seconds'].orValue('') in ['', object.spec.jobTemplate.?metadata.?labels[?'kueue.x-k8s.io/max-exec-time-seconds'].orValue('')])"
    name: concerns-muster
  name: cron-jobs.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - cronjobs
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /inherit-queue
  failurePolicy: Ignore
  matchConditions:
  - expression: >-
      object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' &&
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'CronJob')
    name: concerns-muster
  name: scheduled-jobs.muster.dev
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - jobs
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /inherit-queue
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' &&
      object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].orValue('')
      != ''
    name: concerns-muster
  - expression: "!(request.kind.kind == 'Pod' && object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != '' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job') && authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed())"
    name: by-its-maker
  name: stateful-pods.muster.dev
  objectSelector:
    matchExpressions:
    - key: statefulset.kubernetes.io/pod-name
      operator: Exists
    - key: statefulset.kubernetes.io/pod-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /inherit-queue
  failurePolicy: Ignore
  matchConditions:
  - expression: >-
      object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' &&
      object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].orValue('')
      != ''
    name: concerns-muster
  - expression: >-
      (request.kind.kind == 'Pod' &&
      object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != '' &&
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job') &&
      authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed())
    name: by-its-maker
  name: stateful-pods-of-jobs.muster.dev
  objectSelector:
    matchExpressions:
    - key: statefulset.kubernetes.io/pod-name
      operator: Exists
    - key: statefulset.kubernetes.io/pod-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /default-queue
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' &&
      (request.operation == 'CREATE' ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')
    name: concerns-muster
  - expression: "!(request.kind.kind == 'Pod' && object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != '' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job') && authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed())"
    name: by-its-maker
  name: unlabelled.muster.dev
  namespaceSelector:
    matchLabels:
      muster.dev/manage-unlabelled: "true"
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - jobs
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  - apiGroups:
    - muster.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - podgroups
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /default-queue
  failurePolicy: Ignore
  matchConditions:
  - expression: >-
      object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' &&
      (request.operation == 'CREATE' ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')
    name: concerns-muster
  - expression: >-
      (request.kind.kind == 'Pod' &&
      object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != '' &&
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job') &&
      authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed())
    name: by-its-maker
  name: unlabelled-of-jobs.muster.dev
  namespaceSelector:
    matchLabels:
      muster.dev/manage-unlabelled: "true"
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /default-queue
  failurePolicy: Fail
  matchConditions:
  - expression: object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == ''
    name: concerns-muster
  name: kinds-unlabelled.muster.dev
  namespaceSelector:
    matchLabels:
      muster.dev/manage-unlabelled: "true"
  rules:
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - appwrappers
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - jaxjobs
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    resources:
    - jobsets
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    resources:
    - mpijobs
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - paddlejobs
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pytorchjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - rayclusters
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - rayjobs
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - sparkapplications
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - tfjobs
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - trainjobs
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - xgboostjobs
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /hold-kind
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.operation == 'CREATE' ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' || object.?spec != oldObject.?spec ||
      oldObject.?metadata.?labels[?'muster.dev/work-uid'].orValue('') !=
      object.?metadata.?labels[?'muster.dev/work-uid'].orValue('') ||
      oldObject.?metadata.?annotations[?'muster.dev/placement'].orValue('') !=
      object.?metadata.?annotations[?'muster.dev/placement'].orValue('') ||
      oldObject.?metadata.?annotations[?'muster.dev/held'].orValue('') != object.?metadata.?annotations[?'muster.dev/held'].orValue('') ||
      oldObject.?metadata.?annotations[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') !=
      object.?metadata.?annotations[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('')
      ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') !=
      object.?metadata.?labels[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') ||
      oldObject.?metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('') != object.?metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('')
    name: concerns-muster
  name: kinds.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - appwrappers
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jaxjobs
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobsets
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - mpijobs
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - paddlejobs
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - sparkapplications
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - tfjobs
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - trainjobs
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - xgboostjobs
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /suspend-job
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.operation == 'CREATE' ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' || oldObject.spec.?suspend.orValue(false) !=
      object.spec.?suspend.orValue(false) || (!oldObject.spec.?suspend.orValue(false) ||
      oldObject.spec.template.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') !=
      '') && (object.spec.?parallelism.orValue(0) >
      oldObject.spec.?parallelism.orValue(0) || object.spec.?completions.orValue(0) > oldObject.spec.?completions.orValue(0)
      || object.spec.template != oldObject.spec.template)
    name: concerns-muster
  name: jobs.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /answer-inquiry
  failurePolicy: Fail
  name: inquiries.muster.dev
  rules:
  - apiGroups:
    - muster.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - inquiries
  sideEffects: None
  timeoutSeconds: 30
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /add-finalizer
  failurePolicy: Ignore
  name: in-use.muster.dev
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - clusterqueues
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - resourceflavors
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - topologies
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /label-template
  failurePolicy: Fail
  matchConditions:
  - expression: "!(object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') in ['', object.spec.template.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')]) || !(object.?metadata.?labels[?'kueue.x-k8s.io/priority-class'].orValue('') in ['', object.spec.template.?metadata.?labels[?'kueue.x-k8s.io/priority-class'].orValue('')])"
    name: concerns-muster
  name: templates.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - daemonsets
    - deployments
    - replicasets
    - replicationcontrollers
    - statefulsets
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /label-group-templates
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      object.?spec.?leaderWorkerTemplate.?leaderTemplate.hasValue() &&
      object.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' || object.?spec.?leaderWorkerTemplate.?workerTemplate.hasValue() && object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == ''
    name: concerns-muster
  name: leader-worker-sets.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /disown-pod
  failurePolicy: Ignore
  matchConditions:
  - expression: object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == ''
    name: concerns-muster
  name: managed-pods.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/managed
      operator: Exists
    - key: kueue.x-k8s.io/managed
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /reapply-pod
  failurePolicy: Ignore
  matchConditions:
  - expression: "!oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kueue.x-k8s.io/admission') && (object.spec.?tolerations != oldObject.spec.?tolerations || object.spec.?nodeSelector != oldObject.spec.?nodeSelector)"
    name: concerns-muster
  name: released-pods.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/managed
      operator: Exists
    - key: kueue.x-k8s.io/managed
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pods
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /gate-pod
  failurePolicy: Fail
  matchConditions:
  - expression: "!(request.kind.kind == 'Pod' && object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != '' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job') && authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed())"
    name: by-its-maker
  name: queued-pods.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /gate-pod
  failurePolicy: Ignore
  matchConditions:
  - expression: >-
      (request.kind.kind == 'Pod' &&
      object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != '' &&
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job') &&
      authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed())
    name: by-its-maker
  name: queued-pods-of-jobs.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /gate-pod
  failurePolicy: Fail
  matchConditions:
  - expression: "!(request.kind.kind == 'Pod' && object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != '' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job') && authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed())"
    name: by-its-maker
  name: gathered-pods.muster.dev
  objectSelector:
    matchExpressions:
    - key: muster.dev/pod-group
      operator: Exists
    - key: muster.dev/pod-group
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /gate-pod
  failurePolicy: Ignore
  matchConditions:
  - expression: >-
      (request.kind.kind == 'Pod' &&
      object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != '' &&
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job') &&
      authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed())
    name: by-its-maker
  name: gathered-pods-of-jobs.muster.dev
  objectSelector:
    matchExpressions:
    - key: muster.dev/pod-group
      operator: Exists
    - key: muster.dev/pod-group
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /gate-replacement
  failurePolicy: Ignore
  matchConditions:
  - expression: >-
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion ==
      'batch/v1' && owner.kind == 'Job') ||
      object.?metadata.?labels[?'muster.dev/pod-by-pod'].orValue('') != ''
    name: concerns-muster
  name: replacements.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/podset
      operator: Exists
    - key: kueue.x-k8s.io/podset
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: muster
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-job
  failurePolicy: Fail
  matchConditions:
  - expression: "(oldObject.spec.?suspend.orValue(false) ? !object.spec.?suspend.orValue(false) : oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')) || oldObject.?metadata.?annotations[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') != object.?metadata.?annotations[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') || oldObject.?metadata.?labels[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') != object.?metadata.?labels[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') || oldObject.?metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('') != object.?metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('')"
    name: concerns-muster
  name: job-guard.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - jobs
    - jobs/status
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-kind
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      oldObject.?metadata.?labels[?'muster.dev/work-uid'].orValue('') !=
      object.?metadata.?labels[?'muster.dev/work-uid'].orValue('') ||
      oldObject.?metadata.?annotations[?'muster.dev/placement'].orValue('') !=
      object.?metadata.?annotations[?'muster.dev/placement'].orValue('') ||
      oldObject.?metadata.?annotations[?'muster.dev/held'].orValue('') != object.?metadata.?annotations[?'muster.dev/held'].orValue('')
      ||
      oldObject.?metadata.?annotations[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') !=
      object.?metadata.?annotations[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') !=
      object.?metadata.?labels[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') ||
      oldObject.?metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('') !=
      object.?metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('') ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') ||
      object.?spec != oldObject.?spec
    name: concerns-muster
  name: kinds-guard.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - appwrappers
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - jaxjobs
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - UPDATE
    resources:
    - jobsets
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - UPDATE
    resources:
    - mpijobs
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - paddlejobs
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pytorchjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rayclusters
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rayjobs
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - sparkapplications
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - tfjobs
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - UPDATE
    resources:
    - trainjobs
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - xgboostjobs
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-child-job
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      object.spec.?parallelism.orValue(1) > oldObject.spec.?parallelism.orValue(1) &&
      !oldObject.spec.?suspend.orValue(false) &&
      oldObject.spec.template.?metadata.?labels[?'muster.dev/work-uid'].orValue('') != ''
    name: concerns-muster
  name: child-job-guard.muster.dev
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - jobs
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-scale
  failurePolicy: Ignore
  matchConditions:
  - expression: object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)
    name: concerns-muster
  name: kinds-scale.muster.dev
  rules:
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - appwrappers/scale
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - jaxjobs/scale
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - UPDATE
    resources:
    - jobsets/scale
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - UPDATE
    resources:
    - mpijobs/scale
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - paddlejobs/scale
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pytorchjobs/scale
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rayclusters/scale
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rayjobs/scale
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - sparkapplications/scale
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - tfjobs/scale
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - UPDATE
    resources:
    - trainjobs/scale
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - xgboostjobs/scale
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-workload
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      oldObject.?status.?admission.hasValue() &&
      !oldObject.status.?conditions.orValue([]).exists(c, c.type == 'Finished' && c.status == 'True' || c.type ==
      'QuotaReserved' && c.status == 'False') && object.?status.?admission.hasValue() &&
      !object.status.?conditions.orValue([]).exists(c, c.type == 'Finished' && c.status ==
      'True' || c.type == 'QuotaReserved' && c.status == 'False') &&
      (object.metadata.generation != oldObject.metadata.generation && (object.spec.?podSets !=
      oldObject.spec.?podSets || object.spec.?queueName != oldObject.spec.?queueName ||
      object.spec.?priorityClassRef != oldObject.spec.?priorityClassRef ||
      object.spec.?maximumExecutionTimeSeconds != oldObject.spec.?maximumExecutionTimeSeconds) ||
      object.status.admission != oldObject.status.admission ||
      oldObject.status.?reclaimablePods.orValue([]).exists(was, !object.status.?reclaimablePods.orValue([]).exists(now,
      now.name == was.name && now.count >= was.count)) ||
      oldObject.status.?conditions.orValue([]).exists(c, c.type == 'muster.dev/TimeLimit') &&
      oldObject.?metadata.?annotations[?'muster.dev/memo'].orValue('') !=
      object.?metadata.?annotations[?'muster.dev/memo'].orValue(''))
    name: concerns-muster
  name: workload-guard.muster.dev
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - workloads
    - workloads/status
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /validate
  failurePolicy: Ignore
  matchConditions:
  - expression: >-
      request.options.?fieldManager.orValue('') != 'muster' && (request.operation ==
      'CREATE' || object.metadata.generation != oldObject.metadata.generation ||
      object.?status.?admission != oldObject.?status.?admission ||
      object.?status.?admissionChecks != oldObject.?status.?admissionChecks || object.?status.?reclaimablePods !=
      oldObject.?status.?reclaimablePods || !object.?status.?admission.hasValue() &&
      object.?status.?conditions.orValue([]).exists(c, c.type == 'QuotaReserved' &&
      c.status == 'True'))
    name: concerns-muster
  name: valid-objects.muster.dev
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - admissionchecks
    - clusterqueues
    - cohorts
    - localqueues
    - resourceflavors
    - workloads
    - workloads/status
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-group
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') !=
      object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
    name: concerns-muster
  name: group-guard.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - muster.dev
    apiVersions:
    - v1alpha1
    operations:
    - UPDATE
    resources:
    - podgroups
    - podgroups/status
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /check-templates
  failurePolicy: Ignore
  matchConditions:
  - expression: object.spec.?subsets.orValue([]).exists(subset, has(subset.template))
    name: concerns-muster
  name: group-templates.muster.dev
  rules:
  - apiGroups:
    - muster.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - podgroups
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-pod
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/managed'].orValue('') !=
      object.?metadata.?labels[?'kueue.x-k8s.io/managed'].orValue('') ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') !=
      object.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') ||
      oldObject.?metadata.?labels[?'muster.dev/pod-group'].orValue('') !=
      object.?metadata.?labels[?'muster.dev/pod-group'].orValue('') || oldObject.?metadata.?labels[?'muster.dev/subset'].orValue('') !=
      object.?metadata.?labels[?'muster.dev/subset'].orValue('') ||
      oldObject.?metadata.?labels[?'scheduling.x-k8s.io/pod-group'].orValue('') !=
      object.?metadata.?labels[?'scheduling.x-k8s.io/pod-group'].orValue('') ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/pod-group-name'].orValue('') !=
      object.?metadata.?labels[?'kueue.x-k8s.io/pod-group-name'].orValue('') ||
      oldObject.?metadata.?annotations[?'kueue.x-k8s.io/pod-group-name'].orValue('') !=
      object.?metadata.?annotations[?'kueue.x-k8s.io/pod-group-name'].orValue('') ||
      oldObject.?metadata.?annotations[?'kueue.x-k8s.io/pod-group-total-count'].orValue('') !=
      object.?metadata.?annotations[?'kueue.x-k8s.io/pod-group-total-count'].orValue('') ||
      oldObject.?metadata.?annotations[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') !=
      object.?metadata.?annotations[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') !=
      object.?metadata.?labels[?'kueue.x-k8s.io/prebuilt-workload-name'].orValue('') ||
      oldObject.?metadata.?labels[?'muster.dev/work-uid'].orValue('') !=
      object.?metadata.?labels[?'muster.dev/work-uid'].orValue('') ||
      oldObject.?metadata.?labels[?'muster.dev/pod-group-uid'].orValue('') !=
      object.?metadata.?labels[?'muster.dev/pod-group-uid'].orValue('') || oldObject.?metadata.?labels[?'muster.dev/index'].orValue('') !=
      object.?metadata.?labels[?'muster.dev/index'].orValue('') ||
      oldObject.?metadata.?labels[?'muster.dev/attempt'].orValue('') !=
      object.?metadata.?labels[?'muster.dev/attempt'].orValue('') ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') ||
      oldObject.?metadata.?annotations[?'kueue.x-k8s.io/workload'].orValue('') !=
      object.?metadata.?annotations[?'kueue.x-k8s.io/workload'].orValue('') ||
      (oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name ==
      'kueue.x-k8s.io/admission') && !object.spec.?schedulingGates.orValue([]).exists(gate, gate.name ==
      'kueue.x-k8s.io/admission'))
    name: concerns-muster
  name: pod-guard.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/managed
      operator: Exists
    - key: kueue.x-k8s.io/managed
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pods
    - pods/status
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-replacement
  failurePolicy: Ignore
  matchConditions:
  - expression: >-
      oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name ==
      'muster.dev/replacement') && (!object.spec.?schedulingGates.orValue([]).exists(gate,
      gate.name == 'muster.dev/replacement') ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') !=
      object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue(''))
    name: concerns-muster
  name: replacement-guard.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/podset
      operator: Exists
    - key: kueue.x-k8s.io/podset
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pods
    - pods/status
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-replacement
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name ==
      'kueue.x-k8s.io/elastic-job') && (!object.spec.?schedulingGates.orValue([]).exists(gate,
      gate.name == 'kueue.x-k8s.io/elastic-job') ||
      oldObject.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') !=
      object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue(''))
    name: concerns-muster
  name: elastic-guard.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/podset
      operator: Exists
    - key: kueue.x-k8s.io/podset
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pods
    - pods/status
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /guard-topology
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name ==
      'kueue.x-k8s.io/topology') &&
      (oldObject.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') != object.?metadata.?labels[?'kueue.x-k8s.io/podset'].orValue('') ||
      oldObject.?metadata.?annotations[?'kueue.x-k8s.io/workload'].orValue('') !=
      object.?metadata.?annotations[?'kueue.x-k8s.io/workload'].orValue('') ||
      object.spec.?nodeSelector != oldObject.spec.?nodeSelector || object.spec.?affinity !=
      oldObject.spec.?affinity || !object.spec.?schedulingGates.orValue([]).exists(gate, gate.name
      == 'kueue.x-k8s.io/topology'))
    name: concerns-muster
  name: topology-guard.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/podset
      operator: Exists
    - key: kueue.x-k8s.io/podset
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pods
    - pods/status
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: muster
      namespace: muster-system
      path: /refuse-kind
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.requestKind.version == request.kind.version && (request.operation ==
      'CREATE' || oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
      == '')
    name: concerns-muster
  name: strangers.muster.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
    - key: kueue.x-k8s.io/queue-name
      operator: NotIn
      values:
      - ""
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - mpijobs
  sideEffects: None
