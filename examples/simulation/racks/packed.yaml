# The same nodes and queue as spread.yaml, in a topology.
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
  name: gpu
spec:
  nodeLabels: {pool: gpu}
  topologyName: racks
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, nvidia.com/gpu]
      flavors:
        - name: gpu
          resources:
            - {name: cpu, nominalQuota: 1024}
            - {name: nvidia.com/gpu, nominalQuota: 128}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: a1, labels: {pool: gpu, example.com/rack: a}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: a2, labels: {pool: gpu, example.com/rack: a}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: a3, labels: {pool: gpu, example.com/rack: a}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: a4, labels: {pool: gpu, example.com/rack: a}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: b1, labels: {pool: gpu, example.com/rack: b}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: b2, labels: {pool: gpu, example.com/rack: b}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: b3, labels: {pool: gpu, example.com/rack: b}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: b4, labels: {pool: gpu, example.com/rack: b}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: c1, labels: {pool: gpu, example.com/rack: c}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: c2, labels: {pool: gpu, example.com/rack: c}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: c3, labels: {pool: gpu, example.com/rack: c}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: c4, labels: {pool: gpu, example.com/rack: c}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: d1, labels: {pool: gpu, example.com/rack: d}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: d2, labels: {pool: gpu, example.com/rack: d}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: d3, labels: {pool: gpu, example.com/rack: d}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
  - {apiVersion: v1, kind: Node, metadata: {name: d4, labels: {pool: gpu, example.com/rack: d}}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}
