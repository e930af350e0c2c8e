{{- if (.Values.visibility | default dict).enabled }}
{{- $group := "visibility.kueue.x-k8s.io" }}
{{- $service := dict "name" (print "v1beta2." $group) }}
{{- if .Values.certManager.enabled }}
  {{- $_ := set $service "annotations" (dict "cert-manager.io/inject-ca-from" (print .Release.Namespace "/muster-webhook")) }}
{{- end }}
{{- $names := dict "name" "muster-visibility" "account" "muster" "namespace" .Release.Namespace -}}
# It states no caBundle, so an upgrade leaves the live one alone.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {{- include "muster.metadata" $service | nindent 2 }}
spec:
  group: {{ $group }}
  version: v1beta2
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: muster, namespace: {{ quote .Release.Namespace }}, port: 8082}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "muster.metadata" (dict "name" "muster-visibility") | nindent 2 }}
rules:
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- if not .Values.certManager.enabled }}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [{{ $service.name }}], verbs: [get, update]}
  {{- end }}
---
{{ include "muster.binding" (merge (dict "kind" "ClusterRole") $names) }}
---
# The API server publishes there how to recognise its front proxy.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "muster.metadata" (dict "name" "muster-visibility" "namespace" "kube-system") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: {{ quote .Release.Namespace }}}
{{- end }}
