apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "joiner.labels" . | nindent 4 }}
  {{- if or .Values.lead .Values.azure.clientId }}
  annotations:
    azure.workload.identity/client-id: {{ required "set azure.clientId to the client ID of joiner's managed identity" .Values.azure.clientId | quote }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-engine
  labels: {{- include "joiner.labels" . | nindent 4 }}
rules:
  {{- include "joiner.readRules" . | nindent 2 }}
  - apiGroups: [joiner.sh]
    resources: [proposals]
    verbs: [create, patch, delete]
  - apiGroups: [joiner.sh]
    resources: [supervisions]
    verbs: [create, patch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status, nodepools, nodepools/status]
    verbs: [patch]
  - apiGroups: [karpenter.azure.com]
    resources: [aksnodeclasses, aksnodeclasses/status]
    verbs: [patch]
  # For owner references that block deletion.
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/finalizers, nodepools/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete{{ if .Values.steerPods }}, patch{{ end }}]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # For moves that start a replica before they stop one.
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-engine
  labels: {{- include "joiner.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}-engine}
subjects: {{- include "joiner.subject" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-engine
  namespace: kube-system
  labels: {{- include "joiner.labels" . | nindent 4 }}
rules:
  # RBAC cannot narrow a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [joiner-leader]
    verbs: [update]
  {{- if .Values.lead }}
  # Bootstrap tokens have random names, and RBAC cannot narrow a list by type.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-root-ca.crt]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-engine
  namespace: kube-system
  labels: {{- include "joiner.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-engine}
subjects: {{- include "joiner.subject" . | nindent 2 }}
