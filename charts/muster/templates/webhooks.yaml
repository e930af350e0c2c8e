{{- /* The rules are what `muster webhooks` prints. They state no caBundle, so an upgrade leaves the live one alone. */}}
{{- $printed := .Files.Get "files/webhooks.yaml" }}
{{- if .Values.coscheduling }}{{ $printed = .Files.Get "files/webhooks-coscheduling.yaml" }}{{ end }}
{{- $notOurs := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list .Release.Namespace "kube-system" | uniq) }}
{{- /* Without this, AKS edits each namespaceSelector, and the next upgrade conflicts with it. */}}
{{- $names := dict "name" "muster" "annotations" (dict "admissions.enforcer/disabled" "true") }}
{{- if .Values.certManager.enabled }}
  {{- $_ := set $names.annotations "cert-manager.io/inject-ca-from" (print .Release.Namespace "/muster-webhook") }}
{{- end }}
{{- /* Beside Kueue, Muster would only stand by, while its webhook refused all that Kueue starts. */}}
{{- if .Release.IsInstall }}
  {{- range $found := (lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "").items }}
    {{- range $found.webhooks }}
      {{- if eq .name "vworkload.kb.io" }}
        {{- fail (printf "Kueue is still registered, by the ValidatingWebhookConfiguration %s. Stop it first, as docs/migration.md says." $found.metadata.name) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $selector := (include "muster.config" . | fromYaml).managedJobsNamespaceSelector | default dict }}
{{- $managed := list }}
{{- range $key, $value := $selector.matchLabels }}
  {{- $managed = append $managed (dict "key" $key "operator" "In" "values" (list $value)) }}
{{- end }}
{{- $managed = concat $managed ($selector.matchExpressions | default list) }}
{{- range splitList "\n---\n" $printed }}
  {{- $configuration := fromYaml . }}
  {{- $_ := set $configuration "metadata" (include "muster.metadata" $names | fromYaml) }}
  {{- $webhooks := list }}
  {{- range $configuration.webhooks }}
    {{- if hasPrefix "kinds" .name }}
      {{- $operations := (first .rules).operations }}
      {{- $subresource := regexFind "/.*" (first (first .rules).resources) }}
      {{- $rules := list }}
      {{- range include "muster.kinds" $ | fromYaml }}
        {{- $rule := dict "apiGroups" (list (dir .apiVersion)) "apiVersions" (list (base .apiVersion)) }}
        {{- $rules = append $rules (merge $rule (dict "resources" (list (print .resource $subresource)) "operations" $operations)) }}
      {{- end }}
      {{- $_ := set . "rules" $rules }}
    {{- end }}
    {{- if .rules }}{{ $webhooks = append $webhooks . }}{{ end }}
    {{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
    {{- $optsIn := .namespaceSelector }}
    {{- /* Outside the managed namespaces the queue label holds nothing, except on a PodGroup. */}}
    {{- if and $managed .rules }}
      {{- $label := (first (dig "objectSelector" "matchExpressions" (list dict) .)).key | default "" }}
      {{- if or $optsIn (and (eq $label "kueue.x-k8s.io/queue-name") (ne (first (first .rules).apiGroups) "muster.dev")) }}
        {{- $_ := set . "namespaceSelector" (merge (dict "matchExpressions" $managed) ($optsIn | default dict)) }}
      {{- end }}
    {{- end }}
    {{- /* Muster's pods and the cluster's own must start while it is down, even if their namespace opts in. */}}
    {{- with and $optsIn .namespaceSelector }}
      {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $notOurs) }}
    {{- end }}
  {{- end }}
  {{- $_ := set $configuration "webhooks" $webhooks }}
---
{{ toYaml $configuration }}
{{- end }}
