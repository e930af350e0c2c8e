{{- $names := dict "name" "muster" "namespace" .Release.Namespace }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "muster.metadata" (merge (pick . "labels") $names) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
  endpoints:
    # The namespace of a LocalQueue's series is its own, and not Muster's.
    - {port: http, path: /metrics, interval: {{ .interval }}, honorLabels: true}
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "muster.metadata" (merge (pick . "labels") $names) | nindent 2 }}
spec: {{- $.Files.Get "files/alerts.yaml" | replace "docs/alerts.md" (.runbookUrl | default "docs/alerts.md") | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "muster.metadata" (merge (dict "name" "muster-dashboard") (pick . "labels") $names) | nindent 2 }}
data:
  muster.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
