# Muster places the work of this queue on the nodes labelled pool=racks, by their label example.com/rack.
# A small Job is packed onto one node, so that the gang finds a whole rack.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: racks
spec:
  levels:
    - nodeLabel: example.com/rack
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: racks
spec:
  topologyName: racks
  nodeLabels:
    pool: racks
  tolerations:
    - {key: pool, operator: Equal, value: racks, effect: NoSchedule}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: spare
value: -10
---
apiVersion: v1
kind: Namespace
metadata:
  name: speech
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: speech
spec:
  preemption:
    withinClusterQueue: LowerPriority
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: speech
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: racks
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 64}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: speech
spec:
  clusterQueue: speech
---
apiVersion: batch/v1
kind: Job
metadata:
  name: probe
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: main
    kueue.x-k8s.io/priority-class: spare
spec:
  suspend: true
  parallelism: 3
  completions: 3
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 2
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits: {nvidia.com/gpu: "1"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    muster.dev/gang: "true"
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        kueue.x-k8s.io/podset-required-topology: example.com/rack
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits: {nvidia.com/gpu: "8"}
