{{- $names := dict "name" "muster" "namespace" .Release.Namespace }}
{{- $httpPort := .Values.httpPort | default 8081 }}
{{- $webhookPort := .Values.webhookPort | default 9443 }}
{{- $visibility := .Values.visibility | default dict }}
{{- $config := include "muster.config" . | fromYaml }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if $config }}
  {{- /* It is read once, so a change must make new pods. */}}
  {{- $_ := set $annotations "muster.dev/config-checksum" (toYaml $config | sha256sum) -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "muster.metadata" $names | nindent 2 }}
data:
  controller_manager_config.yaml: {{ toYaml $config | quote }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "muster.metadata" $names | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {{- merge (include "muster.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: muster
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- include "muster.pod" . | nindent 6 }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "muster.selector" . | nindent 20 }}
        {{- end }}
      containers:
        - name: muster
          {{- include "muster.container" . | nindent 10 }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --http-address={{ .Values.bindAddress }}:{{ $httpPort }}
            - --webhook-address={{ .Values.bindAddress }}:{{ $webhookPort }}
            {{- if .Values.certManager.enabled }}
            - --webhook-cert-dir=/etc/muster/tls
            {{- else }}
            - --webhook-cert-secret=muster-webhook
            {{- end }}
            {{- if $visibility.enabled }}
            - --visibility-address={{ .Values.bindAddress }}:{{ $visibility.port }}
            {{- end }}
            {{- if $config }}
            - --config=/etc/muster/config/controller_manager_config.yaml
            {{- end }}
            {{- range $name, $value := .Values }}
            {{- if and (hasSuffix "Seconds" $name) (not (kindIs "invalid" $value)) }}
            - --{{ kebabcase $name }}={{ int64 $value }}
            {{- end }}
            {{- end }}
            {{- with .Values.historyMebibytes }}
            - --history-mebibytes={{ int64 . }}
            {{- end }}
            {{- if .Values.coscheduling }}
            - --coscheduling
            {{- end }}
            {{- if kindIs "bool" .Values.fairSharing }}
            - --fair-sharing{{ if not .Values.fairSharing }}=false{{ end }}
            {{- end }}
            {{- with .Values.fairSharingStrategies }}
            - --fair-sharing-strategies={{ join "," . }}
            {{- end }}
            {{- include "muster.kindsFlag" .Values.kinds | nindent 12 }}
            {{- with .Values.logFormat }}
            - --log-format={{ . }}
            {{- end }}
          env:
            - {name: RUST_LOG, value: {{ quote .Values.logLevel }}}
          ports:
            - {name: http, containerPort: {{ $httpPort }}}
            - {name: webhook, containerPort: {{ $webhookPort }}}
            {{- if $visibility.enabled }}
            - {name: visibility, containerPort: {{ $visibility.port }}}
            {{- end }}
          # It serves nothing until it has reached the API server.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # The Service goes on sending reviews to a deleted pod for a moment.
            preStop:
              sleep: {seconds: 3}
      {{- if or .Values.certManager.enabled $config }}
          volumeMounts:
            {{- if .Values.certManager.enabled }}
            - {name: tls, mountPath: /etc/muster/tls, readOnly: true}
            {{- end }}
            {{- if $config }}
            - {name: config, mountPath: /etc/muster/config, readOnly: true}
            {{- end }}
      volumes:
        {{- if .Values.certManager.enabled }}
        - name: tls
          secret: {secretName: muster-webhook-issued}
        {{- end }}
        {{- if $config }}
        - name: config
          configMap: {name: muster}
        {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "muster.metadata" $names | nindent 2 }}
spec:
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8081, targetPort: http}
    {{- if $visibility.enabled }}
    - {name: visibility, port: 8082, targetPort: visibility}
    {{- end }}
{{- if and (hasPrefix "system-" (.Values.priorityClassName | default "")) (ne .Release.Namespace "kube-system") }}
---
# GKE admits pods of this class only where a ResourceQuota covers it. The number is not meant to bind.
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "muster.metadata" $names | nindent 2 }}
spec:
  hard: {pods: 1k}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "muster.metadata" $names | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
{{- end }}
