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
  {{- $webhooks := list }}
  {{- range $configuration.webhooks }}
    {{- if hasPrefix "kinds" .name }}
      {{- $operations := (first .rules).operations }}
      {{- $rules := list }}
      {{- range include "muster.kinds" $ | fromYaml }}
        {{- $rule := dict "apiGroups" (list (dir .apiVersion)) "apiVersions" (list (base .apiVersion)) }}
        {{- $rules = append $rules (merge $rule (dict "resources" (list .resource) "operations" $operations)) }}
      {{- end }}
      {{- $_ := set . "rules" $rules }}
    {{- end }}
    {{- if .rules }}{{ $webhooks = append $webhooks . }}{{ end }}
    {{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
    {{- /* Muster's own pods must start while it is down, whatever labels they or their namespace get. */}}
    {{- $selector := .namespaceSelector | default dict }}
    {{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $notOurs) }}
    {{- $_ := set . "namespaceSelector" $selector }}
  {{- end }}
  {{- $_ := set $configuration "webhooks" $webhooks }}
---
{{ toYaml $configuration }}
{{- end }}
