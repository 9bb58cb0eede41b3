{{- define "joiner.selector" -}}
app.kubernetes.io/name: joiner
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "joiner.labels" -}}
{{ include "joiner.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What the engine and every console watch. */}}
{{- define "joiner.readRules" -}}
- apiGroups: [""]
  resources: [pods, nodes, namespaces, limitranges, persistentvolumeclaims, persistentvolumes]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [inflate]
  verbs: [get, list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, volumeattachments]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [joiner-leader, karpenter-leader-election]
  verbs: [get, list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeclaims, nodeoverlays]
  verbs: [get, list, watch]
- apiGroups: [karpenter.azure.com]
  resources: [aksnodeclasses]
  verbs: [get, list, watch]
- apiGroups: [joiner.sh]
  resources: [proposals, supervisions]
  verbs: [get, list, watch]
{{- end }}

{{- define "joiner.subject" -}}
- kind: ServiceAccount
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
{{- end }}
