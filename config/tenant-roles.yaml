# Generated from charts/muster by `make manifests`.
---
# Whoever can write a Workload, a queue or a PodGroup's status can grant themselves quota.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-view
  labels:
    app.kubernetes.io/name: muster
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloads], verbs: [get, list, watch]}
  - {apiGroups: [muster.dev], resources: [podgroups], verbs: [get, list, watch]}
  # A question to Muster. The webhook answers it in a dry run, and refuses to have it stored.
  - {apiGroups: [muster.dev], resources: [inquiries], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-edit
  labels:
    app.kubernetes.io/name: muster
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [muster.dev], resources: [podgroups], verbs: [create, update, patch, delete, deletecollection]}
---
# These kinds have no namespace, so only a ClusterRoleBinding grants them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-view-quota
  labels:
    app.kubernetes.io/name: muster
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, provisioningrequestconfigs, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [get, list, watch]
  - {apiGroups: [muster.dev], resources: [budgets, publishedsettings, queuepolicies], verbs: [get, list, watch]}
---
# The record names the work of every namespace. Only those who may view all of them get this by aggregation.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-view-history
  labels:
    app.kubernetes.io/name: muster
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [muster.dev], resources: [runbatches], verbs: [get, list]}
