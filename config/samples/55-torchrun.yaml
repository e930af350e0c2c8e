# Two torchrun nodes that find each other by name, and add up their ranks. No training operator is needed.
apiVersion: muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: torchrun
  namespace: research
  labels:
    kueue.x-k8s.io/queue-name: main
spec:
  rendezvous: {}
  # A process group cannot take in a new member, so all start again if one is lost.
  onMemberLoss: Requeue
  backoff: {limit: 3}
  subsets:
    - name: node
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              command:
                - torchrun
                - --nnodes=$(MUSTER_WORLD_SIZE)
                - --node-rank=$(MUSTER_RANK)
                - --master-addr=$(MUSTER_LEADER)
                - --master-port=29500
                - --nproc-per-node=1
                # In place of these lines, name your script.
                - --no-python
                - python
                - -c
                - |
                  import torch
                  import torch.distributed as dist

                  dist.init_process_group("gloo")
                  total = torch.tensor(dist.get_rank())
                  dist.all_reduce(total)
                  print(f"rank {dist.get_rank()} of {dist.get_world_size()}: the ranks add up to {total.item()}")
                  dist.destroy_process_group()
              resources:
                requests: {cpu: "1", memory: 1Gi}
