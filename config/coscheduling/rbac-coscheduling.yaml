# Generated from charts/muster by `make manifests`.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-coscheduling
  labels:
    app.kubernetes.io/name: muster
rules:
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/finalizers], verbs: [update]}
  # Their mirrors.
  - {apiGroups: [muster.dev], resources: [podgroups], verbs: [create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-coscheduling
  labels:
    app.kubernetes.io/name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-coscheduling}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: "muster-system"}
