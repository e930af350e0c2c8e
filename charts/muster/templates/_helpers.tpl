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

{{/* The rules that show whether Muster or Kueue runs anywhere. */}}
{{- define "muster.rivals" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster, c1f6bfd2.kueue.x-k8s.io], verbs: [list]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}
{{- end }}

{{/* What the operator's pods and the uninstall's pod share. */}}
{{- define "muster.pod" -}}
{{- $settings := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" -}}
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

{{/* The descriptions in force, by kind: the shipped ones as `kinds` changes them. */}}
{{- define "muster.kinds" -}}
{{- $shipped := .Files.Get "files/kinds.yaml" | fromYaml }}
{{- $chosen := deepCopy $shipped.standard }}
{{- range $name, $wish := .Values.kinds }}
  {{- $known := get $shipped.standard $name | default (get $shipped.optional $name) }}
  {{- if kindIs "map" $wish }}{{ $_ := set $chosen $name $wish }}
  {{- else if and (not $wish) (hasKey ($shipped.refused | default dict) $name) }}{{ $_ := unset $chosen $name }}
  {{- else if not $known }}{{ fail (printf "kinds.%s needs a description, since none is shipped" $name) }}
  {{- else if $wish }}{{ $_ := set $chosen $name $known }}
  {{- else }}{{ $_ := unset $chosen $name }}
  {{- end }}
{{- end }}
{{- toYaml $chosen }}
{{- end }}

{{/* The flag for them, as an item of args. Kubernetes reads "$$" there as "$". */}}
{{- define "muster.kindsFlag" -}}
{{- with .Values.kinds }}- {{ print "--kinds=" (toJson .) | replace "$" "$$" | quote }}{{ end }}
{{- end }}
