apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: joiner-proposals
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [joiner.sh], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [proposals]}
  variables:
    - name: decided
      expression: has(object.spec.decision)
    - name: standing
      expression: >-
        variables.decided && oldObject != null && has(oldObject.spec.decision) &&
        object.spec.decision == oldObject.spec.decision
  validations:
    - expression: "!variables.decided || variables.standing || object.spec.decision.by == request.userInfo.username"
      message: a decision must be signed with your own user name
      reason: Forbidden
    - expression: >-
        object.spec.?earlier.orValue([]).all(d, oldObject != null && (d in oldObject.spec.?earlier.orValue([]) ||
        (has(oldObject.spec.decision) && dyn(d) == dyn(oldObject.spec.decision))))
      message: an earlier decision must be one that was really made
      reason: Forbidden
    - expression: "!variables.standing || object.spec == oldObject.spec"
      message: a plan cannot be edited while a decision on it stands
      reason: Forbidden
    - expression: >-
        oldObject == null || !(oldObject.?status.?phase.orValue('') in ['Done', 'Failed', 'Rejected', 'Withdrawn']) ||
        (object.spec == oldObject.spec && has(object.status) && object.status == oldObject.status)
      message: a finished proposal is history and cannot be edited
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: joiner-proposals
spec:
  policyName: joiner-proposals
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: joiner-supervision
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [joiner.sh], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [supervisions]}
  validations:
    - expression: >-
        object.spec.?pauses.orValue([]).all(p, p.by == request.userInfo.username ||
        (oldObject != null && p in oldObject.spec.?pauses.orValue([])))
      message: a pause must be signed with your own user name
      reason: Forbidden
    - expression: >-
        object.spec.?log.orValue([]).all(e, e.by == request.userInfo.username ||
        (oldObject != null && e in oldObject.spec.?log.orValue([])))
      message: a log entry must be signed with your own user name
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: joiner-supervision
spec:
  policyName: joiner-supervision
  validationActions: [Deny]
