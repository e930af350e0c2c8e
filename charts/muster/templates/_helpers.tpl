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

{{/* The Configuration, or an empty map. */}}
{{- define "muster.config" -}}
{{- $config := .Values.config | default dict }}
{{- if kindIs "string" $config }}{{ $config = fromYaml $config }}{{ end }}
{{- with $config.Error }}{{ fail (print "config cannot be read: " .) }}{{ end }}
{{- if $config }}
  {{- $config = merge (deepCopy $config) (dict "apiVersion" "config.kueue.x-k8s.io/v1beta2" "kind" "Configuration") }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* The kinds that are turned on or off: by the frameworks of `config`, and above that by `kinds`. */}}
{{- define "muster.wishes" -}}
{{- $shipped := .Files.Get "files/kinds.yaml" | fromYaml }}
{{- $integrations := (include "muster.config" . | fromYaml).integrations | default dict }}
{{- $listed := list }}
{{- range $integrations.frameworks }}{{ $listed = append $listed (base .) }}{{ end }}
{{- $wishes := dict }}
{{- range $name, $description := merge (dict) $shipped.standard $shipped.optional }}
  {{- if has (lower $name) $listed }}{{ $_ := set $wishes $name true }}
  {{- else if and $listed (hasKey $shipped.standard $name) }}{{ $_ := set $wishes $name false }}
  {{- end }}
  {{- range $integrations.externalFrameworks }}
    {{- if and (hasPrefix (print $name ".") .) (hasSuffix (print "." (dir $description.apiVersion)) .) }}
      {{- $_ := set $wishes $name false }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $name, $wish := .Values.kinds }}{{ $_ := set $wishes $name $wish }}{{ end }}
{{- toYaml $wishes }}
{{- end }}

{{/* The descriptions in force, by kind: the shipped ones as those wishes change them. */}}
{{- define "muster.kinds" -}}
{{- $shipped := .Files.Get "files/kinds.yaml" | fromYaml }}
{{- $chosen := deepCopy $shipped.standard }}
{{- range $name, $wish := include "muster.wishes" . | fromYaml }}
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

{{/* The flag for a map of kinds, as an item of args. Kubernetes reads "$$" there as "$". */}}
{{- define "muster.kindsFlag" -}}
{{- with . }}- {{ print "--kinds=" (toJson .) | replace "$" "$$" | quote }}{{ end }}
{{- end }}
