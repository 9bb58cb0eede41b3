# The chart binds neither role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-viewer
  labels: {{- include "joiner.labels" . | nindent 4 }}
rules: {{- include "joiner.readRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-operator
  labels: {{- include "joiner.labels" . | nindent 4 }}
rules:
  {{- include "joiner.readRules" . | nindent 2 }}
  # An operator decides, and the engine acts.
  - apiGroups: [joiner.sh]
    resources: [proposals, supervisions]
    verbs: [create, patch]
