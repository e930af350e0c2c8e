{{- /* It runs after all else is deleted, so it brings its own permissions. A failed run is left for its log. */}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $names := dict "name" "muster-release" "account" "muster-release" "namespace" .Release.Namespace "annotations" $hook }}
{{- $last := merge (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed") $hook -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "muster.metadata" $names | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "muster.metadata" (omit $names "namespace") | nindent 2 }}
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, resourceflavors, topologies, workloads], verbs: [list, patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  {{- include "muster.rivals" . | nindent 2 }}
  {{- if .Values.uninstall.release }}
  - {apiGroups: [muster.dev], resources: [podgroups], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, patch]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  {{- range include "muster.kinds" . | fromYaml }}
  - {apiGroups: [{{ dir .apiVersion | quote }}], resources: [{{ quote .resource }}], verbs: [get, list, patch]}
  {{- end }}
  {{- end }}
---
{{ include "muster.binding" (merge (dict "kind" "ClusterRole") $names) }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "muster.metadata" (merge (dict "annotations" $last) (omit $names "annotations")) | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
        app.kubernetes.io/component: release
    spec:
      serviceAccountName: muster-release
      restartPolicy: Never
      {{- /* It has no priority class, so that it preempts nothing. */}}
      {{- include "muster.pod" . | nindent 6 }}
      containers:
        - name: release
          {{- include "muster.container" . | nindent 10 }}
          args:
            - {{ ternary "release" "clean-up" .Values.uninstall.release }}
            - --namespace={{ .Release.Namespace }}
            {{- include "muster.kindsFlag" (include "muster.wishes" . | fromYaml) | nindent 12 }}
