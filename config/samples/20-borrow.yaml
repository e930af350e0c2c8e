# 4 CPU more for team A, borrowed from team B. When it is preempted, its pods use their whole
# grace period, and the quota stays charged until they are gone.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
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
