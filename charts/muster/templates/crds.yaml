{{- /*
CRDs are templates, so that Helm upgrades them. Helm refuses to touch an object that is not its
release's, so one that exists already is left out, provided that Muster can run on it as it is.
*/}}
{{- if .Values.crds.install }}
{{- $policy := "helm.sh/resource-policy" }}
{{- $before := lookup "v1" "ConfigMap" .Release.Namespace "muster-crds" | dig "data" dict }}
{{- $managed := dict }}
{{- $stale := list }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
  {{- $crd := $.Files.Get $path | fromYaml }}
  {{- $name := $crd.metadata.name }}
  {{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
  {{- $manage := or (not $live) $.Values.crds.adopt }}
  {{- if not $manage }}
    {{- $notes := $live.metadata.annotations | default dict }}
    {{- $holder := printf "%s/%s" (get $notes "meta.helm.sh/release-namespace") (get $notes "meta.helm.sh/release-name") }}
    {{- $version := (first $crd.spec.versions).name }}
    {{- $served := dict }}
    {{- range $live.spec.versions }}
      {{- if and .served (eq .name $version) }}{{ $served = . }}{{ end }}
    {{- end }}
    {{- /* Kueue's schemas describe the field apiVersion, and Muster's never have. */}}
    {{- $kueues := dig "schema" "openAPIV3Schema" "properties" "apiVersion" "description" "" (first $live.spec.versions) }}
    {{- /* Helm deletes what leaves a release, unless the live object still asks to be kept. */}}
    {{- $exposed := and (hasKey $before $name) (ne (get $notes $policy) "keep") }}
    {{- if $kueues }}
      {{- if $exposed }}
        {{- fail (printf "The CRD %s was replaced by Kueue's, and Helm would delete it. First run: kubectl annotate crd %s %s=keep" $name $name $policy) }}
      {{- else if not $served }}
        {{- fail (printf "The CRD %s is Kueue's and does not serve %s. First upgrade Kueue to a release that does." $name $version) }}
      {{- end }}
    {{- else if or $exposed (eq $holder (printf "%s/%s" $.Release.Namespace $.Release.Name)) }}
      {{- $manage = true }}
    {{- else }}
      {{- $wanted := list (toJson $crd.spec.versions) $crd.spec.names.shortNames }}
      {{- if ne (toJson $wanted) (list (toJson $live.spec.versions) ($live.spec.names.shortNames | default list) | toJson) }}
        {{- $stale = append $stale $name }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if $manage }}
    {{- $_ := set $managed $name "" }}
    {{- $_ := set $crd.metadata "annotations" (dict $policy "keep") }}
---
{{ toYaml $crd }}
  {{- end }}
{{- end }}
{{- with $stale }}
  {{- fail (printf "These CRDs belong to another version of Muster, and not to this release: %s. To hand them to Helm, add `--set crds.adopt=true --take-ownership --force-conflicts` (Helm 3 has no --force-conflicts, and needs none). To keep them yours, first run `kubectl apply -f crds/` from this version." (join ", " .)) }}
{{- end }}
---
# The CRDs that this release manages.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "muster.metadata" (dict "name" "muster-crds" "namespace" .Release.Namespace) | nindent 2 }}
data: {{- toYaml $managed | nindent 2 }}
{{- end }}
