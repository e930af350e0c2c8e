# Team A's work waits a minute before it preempts, and then takes the victims that lose least.
apiVersion: muster.dev/v1alpha1
kind: QueuePolicy
metadata:
  name: team-a # The name of its ClusterQueue.
spec:
  asPreemptor:
    waitSeconds: 60
    victimOrder: LeastWorkLost
