{{- $viewers := dict }}
{{- $editors := dict }}
{{- if .Values.rbac.aggregate }}
  {{- $prefix := "rbac.authorization.k8s.io/aggregate-to-" }}
  {{- $editors = dict (print $prefix "edit") "true" (print $prefix "admin") "true" }}
  {{- $viewers = merge (dict (print $prefix "view") "true") $editors }}
{{- end -}}
# Whoever can write a Workload, a queue or a PodGroup's status can grant themselves quota.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "muster.metadata" (dict "name" "muster-view" "labels" $viewers) | nindent 2 }}
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloads], verbs: [get, list, watch]}
  - {apiGroups: [muster.dev], resources: [podgroups], verbs: [get, list, watch]}
  # A question to Muster. The webhook answers it in a dry run, and refuses to have it stored.
  - {apiGroups: [muster.dev], resources: [inquiries], verbs: [create]}
  {{- if (.Values.visibility | default dict).enabled }}
  - {apiGroups: [visibility.kueue.x-k8s.io], resources: [localqueues/pendingworkloads], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "muster.metadata" (dict "name" "muster-edit" "labels" $editors) | nindent 2 }}
rules:
  - {apiGroups: [muster.dev], resources: [podgroups], verbs: [create, update, patch, delete, deletecollection]}
---
# These kinds have no namespace, so only a ClusterRoleBinding grants them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "muster.metadata" (dict "name" "muster-view-quota" "labels" $viewers) | nindent 2 }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, provisioningrequestconfigs, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [get, list, watch]
  - {apiGroups: [muster.dev], resources: [budgets, publishedsettings, queuepolicies], verbs: [get, list, watch]}
  {{- if (.Values.visibility | default dict).enabled }}
  - {apiGroups: [visibility.kueue.x-k8s.io], resources: [clusterqueues/pendingworkloads], verbs: [get]}
  {{- end }}
---
# The record names the work of every namespace. Only those who may view all of them get this by aggregation.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "muster.metadata" (dict "name" "muster-view-history" "labels" $viewers) | nindent 2 }}
rules:
  - {apiGroups: [muster.dev], resources: [runbatches], verbs: [get, list]}
