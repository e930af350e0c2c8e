{{- $names := dict "name" "muster-webhook" "namespace" .Release.Namespace }}
{{- if not .Values.certManager.enabled -}}
# Muster fills it in. It states no data, so an upgrade leaves the live data alone.
apiVersion: v1
kind: Secret
metadata: {{- include "muster.metadata" $names | nindent 2 }}
type: Opaque
{{- else -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "muster.metadata" $names | nindent 2 }}
spec:
  secretName: muster-webhook-issued
  dnsNames: [muster.{{ .Release.Namespace }}.svc]
  issuerRef: {{- .Values.certManager.issuerRef | default (dict "name" "muster-authority") | toYaml | nindent 4 }}
{{- if not .Values.certManager.issuerRef }}
{{- $authority := dict "name" "muster-authority" "namespace" .Release.Namespace }}
---
# A self-signed certificate would change the caBundle at each renewal, before the pods have read the new one.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "muster.metadata" $authority | nindent 2 }}
spec:
  ca: {secretName: muster-authority}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "muster.metadata" $authority | nindent 2 }}
spec:
  isCA: true
  commonName: muster-authority
  secretName: muster-authority
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: muster-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "muster.metadata" (dict "name" "muster-root" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
