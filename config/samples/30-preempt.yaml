# Team B asks for its own 4 CPU, which preempts the Job that borrowed them.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
  namespace: team-b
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
