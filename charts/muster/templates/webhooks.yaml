{{- /* The rules are what `muster webhooks` prints. They state no caBundle, so an upgrade leaves the live one alone. */}}
{{- $printed := .Files.Get "files/webhooks.yaml" }}
{{- if .Values.coscheduling }}{{ $printed = .Files.Get "files/webhooks-coscheduling.yaml" }}{{ end }}
{{- $notOurs := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list .Release.Namespace) }}
{{- $names := dict "name" "muster" }}
{{- if .Values.certManager.enabled }}
  {{- $_ := set $names "annotations" (dict "cert-manager.io/inject-ca-from" (print .Release.Namespace "/muster-webhook")) }}
{{- end }}
{{- range splitList "\n---\n" $printed }}
  {{- $configuration := fromYaml . }}
  {{- $_ := set $configuration "metadata" (include "muster.metadata" $names | fromYaml) }}
  {{- range $configuration.webhooks }}
    {{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
    {{- /* Muster's own pods must start while it is down, whatever labels they or their namespace get. */}}
    {{- $selector := .namespaceSelector | default dict }}
    {{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $notOurs) }}
    {{- $_ := set . "namespaceSelector" $selector }}
  {{- end }}
---
{{ toYaml $configuration }}
{{- end }}
