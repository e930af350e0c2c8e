# A Job of four 3-CPU pods, with 12 CPU of quota on the nodes labelled pool=small. Three 4-CPU nodes
# add up to 12 CPU but hold only three of the pods, so none is created until there is a fourth node.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: small
spec:
  nodeLabels:
    pool: small
  tolerations:
    - {key: pool, operator: Equal, value: small, effect: NoSchedule}
---
apiVersion: v1
kind: Namespace
metadata:
  name: vision
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: vision
spec:
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: vision
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: small
          resources:
            - {name: cpu, nominalQuota: 12}
            - {name: memory, nominalQuota: 16Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: vision
spec:
  clusterQueue: vision
---
apiVersion: batch/v1
kind: Job
metadata:
  name: segment
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    muster.dev/gang: "true"
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            requests: {cpu: "3", memory: 64Mi}
