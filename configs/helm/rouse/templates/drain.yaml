{{- /* The pod that rouse-node keeps on its node until the host is drained. Kubernetes fills in each $(NAME). */}}
{{- define "rouse.guard" }}
apiVersion: v1
kind: Pod
metadata:
  name: $(POD_NAME)-guard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "rouse.labels" (list . "guard") }}
  # `kubectl drain` refuses a pod with no controller. This one also removes the guard with itself.
  ownerReferences:
    - {apiVersion: v1, kind: Pod, name: $(POD_NAME), uid: $(POD_UID), controller: true}
spec:
  nodeName: $(NODE_NAME)
  tolerations: [{operator: Exists}]
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 0
  imagePullSecrets: {{ toJson .Values.images.pullSecrets }}
  securityContext: {runAsUser: 65532}
  containers:
    - name: guard
      image: {{ include "rouse.image" (list . "host") }}
      imagePullPolicy: {{ .Values.images.pullPolicy }}
      command: [sleep, infinity]
{{- end }}

{{- if .Values.host.drainWithNode }}
{{- $name := printf "%s-host" (include "rouse.name" .) }}
{{- $account := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) | toJson }}
# No guard may ever be evicted.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-guard
spec:
  minAvailable: 1000000
  selector: {matchLabels: {{ include "rouse.labels" (list . "guard") }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $account }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-{{ $name }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}-{{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Namespace }}-{{ $name }}}
subjects: {{ $account }}
{{- end }}
