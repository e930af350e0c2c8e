# A gang of four 1-CPU pods. None is created until the ResourceQuota has room for all four.
apiVersion: muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: train
  namespace: research
  labels:
    kueue.x-k8s.io/queue-name: main
spec:
  subsets:
    - name: launcher
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 8
          containers:
            - name: main
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                requests: {cpu: "1", memory: 64Mi}
    - name: worker
      replicas: 3
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 8
          containers:
            - name: main
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                requests: {cpu: "1", memory: 64Mi}
