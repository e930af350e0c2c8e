# Generated from charts/muster by `make manifests`.
---
# GKE admits pods of this class only where a ResourceQuota covers it. The number is not meant to bind.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: muster
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
spec:
  hard: {pods: 1k}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-cluster-critical"]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/component: operator
---
apiVersion: v1
kind: Service
metadata:
  name: muster
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
spec:
  selector:
    app.kubernetes.io/name: muster
    app.kubernetes.io/component: operator
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8081, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/component: operator
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/name: muster
    spec:
      serviceAccountName: muster
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: muster
                    app.kubernetes.io/component: operator
      containers:
        - name: muster
          image: "muster:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          args:
            - run
            - --namespace=muster-system
            - --http-address=0.0.0.0:8081
            - --webhook-address=0.0.0.0:9443
            - --webhook-cert-secret=muster-webhook
            - --drain-margin-seconds=20
            - --lease-seconds=15
            - --max-drain-seconds=600
            - --max-schedule-timeout-seconds=1800
            - --coscheduling
            - --log-format=json
          env:
            - {name: RUST_LOG, value: "info"}
          ports:
            - {name: http, containerPort: 8081}
            - {name: webhook, containerPort: 9443}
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
