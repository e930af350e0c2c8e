# A stand-in for the coscheduling plugin's CRD, with the fields that Muster uses. For tests only.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              minMember: {type: integer}
              minResources: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
              scheduleTimeoutSeconds: {type: integer}
          status:
            type: object
            properties:
              phase: {type: string}
              running: {type: integer}
              succeeded: {type: integer}
              failed: {type: integer}
              scheduleStartTime: {type: string, format: date-time}
