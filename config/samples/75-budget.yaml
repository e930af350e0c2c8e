# Team B has 2,000 CPU-hours a month. Once they are spent, its work runs only on quota that nobody else wants.
apiVersion: muster.dev/v1alpha1
kind: Budget
metadata:
  name: team-b
spec:
  subject: {kind: ClusterQueue, name: team-b}
  limits:
    - {resource: cpu, hours: 2000}
  period: Monthly
  whenSpent: Scavenge
