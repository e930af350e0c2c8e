# Generated from charts/muster by `make manifests`.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster
  labels:
    app.kubernetes.io/name: muster
rules:
  # What decisions depend on.
  - {apiGroups: [""], resources: [limitranges, namespaces, nodes, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
  - {apiGroups: [muster.dev], resources: [budgets, queuepolicies], verbs: [list, watch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [cohorts, provisioningrequestconfigs, workloadpriorityclasses]
    verbs: [list, watch]
  # Queues. The patch is for the finalizer, and the get for a namespace's default queue.
  - {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, resourceflavors, topologies], verbs: [list, watch, patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], resourceNames: [default], verbs: [get]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks/status, clusterqueues/status, cohorts/status, localqueues/status, workloads/status]
    verbs: [patch]
  - {apiGroups: [muster.dev], resources: [queuepolicies/status], verbs: [patch]}
  # Hours, and the record of runs.
  - {apiGroups: [muster.dev], resources: [budgets/status], verbs: [patch]}
  - {apiGroups: [muster.dev], resources: [runbatches], verbs: [list, watch, create, update, delete]}
  # Work.
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [muster.dev], resources: [podgroups], verbs: [get, list, watch]}
  - {apiGroups: [muster.dev], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # The headless Service of a PodGroup's rendezvous.
  - {apiGroups: [""], resources: [services], verbs: [get, create]}
  # The kinds that are queued by a description.
  - {apiGroups: ["workload.codeflare.dev"], resources: ["appwrappers"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["workload.codeflare.dev"], resources: ["appwrappers/finalizers"], verbs: [update]}
  - {apiGroups: ["kubeflow.org"], resources: ["jaxjobs"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["kubeflow.org"], resources: ["jaxjobs/finalizers"], verbs: [update]}
  - {apiGroups: ["jobset.x-k8s.io"], resources: ["jobsets"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["jobset.x-k8s.io"], resources: ["jobsets/finalizers"], verbs: [update]}
  - {apiGroups: ["kubeflow.org"], resources: ["mpijobs"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["kubeflow.org"], resources: ["mpijobs/finalizers"], verbs: [update]}
  - {apiGroups: ["kubeflow.org"], resources: ["paddlejobs"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["kubeflow.org"], resources: ["paddlejobs/finalizers"], verbs: [update]}
  - {apiGroups: ["kubeflow.org"], resources: ["pytorchjobs"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["kubeflow.org"], resources: ["pytorchjobs/finalizers"], verbs: [update]}
  - {apiGroups: ["ray.io"], resources: ["rayclusters"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["ray.io"], resources: ["rayclusters/finalizers"], verbs: [update]}
  - {apiGroups: ["ray.io"], resources: ["rayjobs"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["ray.io"], resources: ["rayjobs/finalizers"], verbs: [update]}
  - {apiGroups: ["ray.io"], resources: ["rayjobs/status"], verbs: [patch]}
  - {apiGroups: ["sparkoperator.k8s.io"], resources: ["sparkapplications"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["sparkoperator.k8s.io"], resources: ["sparkapplications/finalizers"], verbs: [update]}
  - {apiGroups: ["kubeflow.org"], resources: ["tfjobs"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["kubeflow.org"], resources: ["tfjobs/finalizers"], verbs: [update]}
  - {apiGroups: ["trainer.kubeflow.org"], resources: ["trainjobs"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["trainer.kubeflow.org"], resources: ["trainjobs/finalizers"], verbs: [update]}
  - {apiGroups: ["kubeflow.org"], resources: ["xgboostjobs"], verbs: [get, list, watch, patch]}
  - {apiGroups: ["kubeflow.org"], resources: ["xgboostjobs/finalizers"], verbs: [update]}
  # Asking an autoscaler for nodes.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [get, list, watch, create, delete]}
  # Owner references that block deletion, where the API server checks who sets them.
  - {apiGroups: [batch], resources: [jobs/finalizers], verbs: [update]}
  - {apiGroups: [muster.dev], resources: [podgroups/finalizers], verbs: [update]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/finalizers], verbs: [update]}
  # The webhook follows the owners of pods and Jobs.
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
  # Publishing the settings in force. A POST cannot be limited by name.
  - {apiGroups: [muster.dev], resources: [publishedsettings], verbs: [create]}
  - {apiGroups: [muster.dev], resources: [publishedsettings], resourceNames: [muster], verbs: [get, update]}
  # Standing by while Kueue, or a Muster in another namespace, leads.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster, c1f6bfd2.kueue.x-k8s.io], verbs: [list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}
  # Publishing the webhook's authority.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [muster]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster
  labels:
    app.kubernetes.io/name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: "muster-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
rules:
  # A POST cannot be limited by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [muster-webhook], verbs: [get, create, patch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: "muster-system"}
