{{- $name := include "rouse.name" . }}
{{- $labels := include "rouse.labels" (list . "edge") }}
{{- $secret := include "rouse.secret" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-edge
  labels: {{ $labels }}
spec:
  replicas: {{ .Values.edge.replicas }}
  selector: {matchLabels: {{ $labels }}}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        checksum: {{ print (include "rouse.checksum" .) .Values.edge.caddyfile | sha256sum }}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set variables that begin with ROUSE_ for the chart's services.
      enableServiceLinks: false
      # Above the preStop wait and the Caddyfile's grace_period.
      terminationGracePeriodSeconds: 45
      imagePullSecrets: {{ toJson .Values.images.pullSecrets }}
      nodeSelector: {{ toJson .Values.edge.nodeSelector }}
      tolerations: {{ toJson .Values.edge.tolerations }}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ $labels }}}}
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: edge
          image: {{ include "rouse.image" (list . "edge") }}
          imagePullPolicy: {{ .Values.images.pullPolicy }}
          {{- if .Values.edge.caddyfile }}
          args: [run, --config, /etc/rouse/own/Caddyfile]
          {{- end }}
          env:
            - {name: ROUSE_DOMAIN, value: {{ quote .Values.domain }}}
            - {name: ROUSE_HOLD, value: {{ quote .Values.edge.hold }}}
            - {name: ROUSE_HOST_LEASE, value: {{ quote .Values.edge.hostLease }}}
            - {name: ROUSE_API_KEY, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: api-key}}}
            - {name: ROUSE_HOST_SECRET, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: host-secret}}}
            - {name: ROUSE_REDIS, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: redis}}}
            {{- range .Values.edge.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: cluster, containerPort: 7070}
            - {name: metrics, containerPort: 9090}
          # A new edge must reach Redis. Afterwards it stays in service without, because it still serves the sandboxes that it has in use.
          startupProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, failureThreshold: 300, timeoutSeconds: {{ .Values.probeTimeoutSeconds }}}
          readinessProbe: {httpGet: {path: /livez, port: http}, timeoutSeconds: {{ .Values.probeTimeoutSeconds }}}
          livenessProbe: {httpGet: {path: /livez, port: http}, failureThreshold: 6, timeoutSeconds: {{ .Values.probeTimeoutSeconds }}}
          lifecycle:
            # The edge takes connections until every node has heard that it is leaving.
            preStop: {sleep: {seconds: 10}}
          resources: {{ toJson .Values.edge.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tls, mountPath: /etc/rouse/tls, readOnly: true}
            - {name: home, mountPath: /tmp}
            {{- if .Values.edge.caddyfile }}
            - {name: caddyfile, mountPath: /etc/rouse/own, readOnly: true}
            {{- end }}
      volumes:
        - {name: tls, secret: {secretName: {{ $name }}-edge-tls, defaultMode: 0440}}
        - {name: home, emptyDir: {}}
        {{- if .Values.edge.caddyfile }}
        - {name: caddyfile, configMap: {name: {{ $name }}-edge}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-edge
data:
  Caddyfile: {{ toJson .Values.edge.caddyfile }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
  annotations: {{ toJson .Values.edge.service.annotations }}
spec:
  type: {{ .Values.edge.service.type }}
  selector: {{ $labels }}
  ports:
    - {name: http, port: {{ .Values.edge.service.port }}, targetPort: http}
---
# This one is for the hosts, and so never becomes a load balancer.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-cluster
  labels: {{ $labels }}
spec:
  selector: {{ $labels }}
  ports:
    - {name: cluster, port: 7070}
    - {name: http, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-edge
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ $labels }}}
