{{/* A cluster has one Muster, so nothing is named after the release. */}}
{{- define "muster.metadata" -}}
name: {{ .name }}
{{- with .namespace }}
namespace: {{ . | quote }}
{{- end }}
labels: {{- merge (dict "app.kubernetes.io/name" "muster") (.labels | default dict) | toYaml | nindent 2 }}
{{- with .annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/component: operator
{{- end }}

{{/* Binds the role of this kind and name to a ServiceAccount. */}}
{{- define "muster.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- include "muster.metadata" (ternary . (omit . "namespace") (eq .kind "Role")) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account }}, namespace: {{ .namespace | quote }}}
{{- end }}

{{/* What the operator's pods and the uninstall's pod share. */}}
{{- define "muster.pod" -}}
{{- $settings := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" -}}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field, $value := $settings }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "muster.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- end }}
