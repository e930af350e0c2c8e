{{- if .Values.coscheduling -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "muster.metadata" (dict "name" "muster-coscheduling") | nindent 2 }}
rules:
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/finalizers], verbs: [update]}
  # Their mirrors.
  - {apiGroups: [muster.dev], resources: [podgroups], verbs: [create, patch, delete]}
---
{{ include "muster.binding" (dict "kind" "ClusterRole" "name" "muster-coscheduling" "account" "muster" "namespace" .Release.Namespace) }}
{{- end }}
