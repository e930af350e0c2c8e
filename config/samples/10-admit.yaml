# 4 CPU, which is all of team A's own quota.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: main
spec:
  suspend: true # Muster resumes the Job when it is admitted.
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 8
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            requests: {cpu: "2", memory: 64Mi}
