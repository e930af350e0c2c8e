# A second gang that needs a rack. There is quota for it, but the small Job of 80-racks.yaml is in the way, and is
# preempted for its node.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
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
