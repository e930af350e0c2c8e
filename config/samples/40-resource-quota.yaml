# A namespace whose ResourceQuota (5 CPU) is tighter than its queue (16 CPU), and a Job that
# uses 3 CPU of it for a short while.
apiVersion: v1
kind: Namespace
metadata:
  name: research
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: research
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: default
          resources:
            - {name: cpu, nominalQuota: 16}
            - {name: memory, nominalQuota: 16Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: research
spec:
  clusterQueue: research
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: compute
  namespace: research
spec:
  hard:
    requests.cpu: "5"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prepare
  namespace: research
  labels:
    kueue.x-k8s.io/queue-name: main
spec:
  suspend: true # Muster resumes the Job when it is admitted.
  parallelism: 3
  completions: 3
  template:
    metadata:
      annotations:
        # Read only by the simulated kubelets of `make demo`, which run no commands.
        sim.muster.dev/run-seconds: "10"
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 8
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "10"]
          resources:
            requests: {cpu: "1", memory: 64Mi}
