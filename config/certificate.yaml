# Generated from charts/muster by `make manifests`.
---
# Muster fills it in. It states no data, so an upgrade leaves the live data alone.
apiVersion: v1
kind: Secret
metadata:
  name: muster-webhook
  namespace: "muster-system"
  labels:
    app.kubernetes.io/name: muster
type: Opaque
