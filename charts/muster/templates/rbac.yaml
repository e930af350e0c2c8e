{{- $names := dict "name" "muster" "account" "muster" "namespace" .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "muster.metadata" $names | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "muster.metadata" (dict "name" "muster") | nindent 2 }}
rules:
  # What decisions depend on.
  - {apiGroups: [""], resources: [limitranges, namespaces, nodes, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
  - {apiGroups: [muster.dev], resources: [budgets, queuepolicies], verbs: [list, watch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [cohorts, provisioningrequestconfigs, workloadpriorityclasses]
    verbs: [list, watch]
  # Queues. The patch is for the finalizer, and the get for a namespace's default queue.
  - {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, resourceflavors, topologies], verbs: [list, watch, patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], resourceNames: [default], verbs: [get]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks/status, clusterqueues/status, cohorts/status, localqueues/status, workloads/status]
    verbs: [patch]
  - {apiGroups: [muster.dev], resources: [queuepolicies/status], verbs: [patch]}
  # Hours, and the record of runs.
  - {apiGroups: [muster.dev], resources: [budgets/status], verbs: [patch]}
  - {apiGroups: [muster.dev], resources: [runbatches], verbs: [list, watch, create, update, delete]}
  # Work.
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [muster.dev], resources: [podgroups], verbs: [get, list, watch]}
  - {apiGroups: [muster.dev], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # The headless Service of a PodGroup's rendezvous.
  - {apiGroups: [""], resources: [services], verbs: [get, create]}
  # The kinds that are queued by a description.
  {{- range include "muster.kinds" . | fromYaml }}
  - {apiGroups: [{{ dir .apiVersion | quote }}], resources: [{{ quote .resource }}], verbs: [get, list, watch, patch]}
  - {apiGroups: [{{ dir .apiVersion | quote }}], resources: [{{ print .resource "/finalizers" | quote }}], verbs: [update]}
  {{- if .hold.force }}
  - {apiGroups: [{{ dir .apiVersion | quote }}], resources: [{{ print .resource "/status" | quote }}], verbs: [patch]}
  {{- end }}
  {{- if .podsLike }}
  - {apiGroups: [tekton.dev], resources: [pipelines, tasks], verbs: [list, watch]}
  - {apiGroups: [tekton.dev], resources: [taskruns], verbs: [get]}
  {{- end }}
  {{- end }}
  # Asking an autoscaler for nodes.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [get, list, watch, create, delete]}
  # Owner references that block deletion, where the API server checks who sets them.
  - {apiGroups: [batch], resources: [jobs/finalizers], verbs: [update]}
  - {apiGroups: [muster.dev], resources: [podgroups/finalizers], verbs: [update]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/finalizers], verbs: [update]}
  # The webhook follows the owners of pods and Jobs.
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
  {{- range .Values.rbac.ownerKinds }}
  - {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get]}
  {{- end }}
  # Publishing the settings in force. A POST cannot be limited by name.
  - {apiGroups: [muster.dev], resources: [publishedsettings], verbs: [create]}
  - {apiGroups: [muster.dev], resources: [publishedsettings], resourceNames: [muster], verbs: [get, update]}
  # Standing by while Kueue, or a Muster in another namespace, leads.
  {{- include "muster.rivals" . | nindent 2 }}
  {{- if not .Values.certManager.enabled }}
  # Publishing the webhook's authority.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [muster]
    verbs: [get, update]
  {{- end }}
---
{{ include "muster.binding" (merge (dict "kind" "ClusterRole") $names) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "muster.metadata" $names | nindent 2 }}
rules:
  # A POST cannot be limited by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster], verbs: [get, update]}
  {{- if not .Values.certManager.enabled }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [muster-webhook], verbs: [get, create, patch, update]}
  {{- end }}
---
{{ include "muster.binding" (merge (dict "kind" "Role") $names) }}
