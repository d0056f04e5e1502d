# All that a Loams server needs in a cluster: kubectl apply -f knative-role.yaml
apiVersion: v1
kind: Namespace
metadata: { name: loams }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: loams, namespace: loams }
---
# Projects' namespaces come and go, so this is cluster-wide. Server-side apply needs both create and patch.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: loams }
rules:
  - {
      apiGroups: [serving.knative.dev],
      resources: [services],
      verbs: [get, list, watch, create, patch, delete],
    }
  # To let go of the min_instances of a version that is no longer served, and of the Revisions with old secrets.
  - { apiGroups: [serving.knative.dev], resources: [revisions], verbs: [list, patch, delete] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, create, patch, delete] }
  - { apiGroups: [""], resources: [namespaces], verbs: [get, list, create, patch, delete] }
  - {
      apiGroups: [""],
      resources: [resourcequotas, limitranges],
      resourceNames: [loams],
      verbs: [get, create, patch],
    }
  - { apiGroups: [""], resources: [secrets], resourceNames: [loams-pull], verbs: [create, patch] }
  # For each version's token and secrets. Never add patch: its errors can quote a Secret of any namespace.
  - { apiGroups: [""], resources: [secrets], verbs: [create, update, deletecollection] }
  # To find the pods and ports behind a Service that a network rule names.
  - { apiGroups: [""], resources: [services], verbs: [get] }
  # For `loams doctor`.
  - { apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get] }
  # To refuse what Knative's webhook would, before anything is applied.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [config-features, config-defaults, config-autoscaler]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: loams }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: loams }
subjects: [{ kind: ServiceAccount, name: loams, namespace: loams }]
---
# For `loams logs`, and for why a pod does not start. With pod_logs = false, this role and its binding can go.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: loams-logs }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
  - { apiGroups: [""], resources: [pods/log], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: loams-logs }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: loams-logs }
subjects: [{ kind: ServiceAccount, name: loams, namespace: loams }]
---
# RBAC can't match a pattern, so this holds the server's writes to its projects' namespaces.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: loams }
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["", networking.k8s.io, serving.knative.dev]
        apiVersions: ["*"]
        resources: [namespaces, resourcequotas, limitranges, secrets, networkpolicies, services, revisions]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: by-loams
      expression: request.userInfo.username == "system:serviceaccount:loams:loams"
  validations:
    - expression: >-
        (request.resource.resource == "namespaces" ? request.name : request.namespace)
        .matches("^loams-.+-[0-9a-f]{16}$")
      message: Loams changes nothing outside its projects' namespaces
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: loams }
spec: { policyName: loams, validationActions: [Deny] }
