apiVersion: v2
name: muster
description: Decides when batch work may start on a shared cluster, with quota, preemption and whole gangs
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhook's match conditions and the pods' preStop sleep need 1.30, and the CRDs' selectable fields 1.31.
kubeVersion: ">=1.31.0-0"
keywords: [batch, quota, queue, gang, scheduling]
