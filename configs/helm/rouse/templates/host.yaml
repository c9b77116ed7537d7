{{- $name := include "rouse.name" . }}
{{- $labels := include "rouse.labels" (list . "host") }}
{{- $secret := include "rouse.secret" . }}
{{- $edges := printf "%s-cluster.%s.svc" $name .Release.Namespace }}
{{- $host := .Values.host }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-host
  labels: {{ $labels }}
spec:
  selector: {matchLabels: {{ $labels }}}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        checksum: {{ include "rouse.checksum" . }}
    spec:
      # Sandboxes outlive this pod. So their processes, networks, cgroups and mounts are the node's, and not the pod's.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      serviceAccountName: {{ $name }}-host
      enableServiceLinks: false
      # The daemon finishes its transitions before it ends.
      terminationGracePeriodSeconds: 600
      priorityClassName: {{ quote $host.priorityClassName }}
      imagePullSecrets: {{ toJson .Values.images.pullSecrets }}
      nodeSelector: {{ toJson $host.nodeSelector }}
      tolerations: {{ toJson $host.tolerations }}
      containers:
        - name: host
          image: {{ include "rouse.image" (list . "host") }}
          imagePullPolicy: {{ .Values.images.pullPolicy }}
          args:
            - --log-json
            - --dir=/var/lib/rouse-hostd
            - --tls=/etc/rouse/tls
            - --control=https://{{ $edges }}:7070
            - --listen=[$(NODE_IP)]:{{ $host.port }}
            - --metrics=[$(NODE_IP)]:{{ $host.metricsPort }}
            {{- with .Values.storage.url }}
            - {{ print "--storage=" . | quote }}
            {{- end }}
            {{- if .Values.storage.key }}
            - --storage-key=/etc/rouse/storage/key
            {{- end }}
            {{- if $host.firecrackerDir }}
            - --firecracker=/opt/firecracker/firecracker
            - --kernel=/opt/firecracker/vmlinux
            {{- end }}
            {{- range $host.flags }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: ROUSE_HOST_SECRET, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: host-secret}}}
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
            - {name: {{ . }}, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: {{ . }}, optional: true}}}
            {{- end }}
            {{- range $host.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: cluster, containerPort: {{ $host.port }}}
            - {name: metrics, containerPort: {{ $host.metricsPort }}}
          startupProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 2, failureThreshold: 300, timeoutSeconds: {{ .Values.probeTimeoutSeconds }}}
          # An upgrade goes on to the next node only once this host has registered.
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: {{ .Values.probeTimeoutSeconds }}}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, failureThreshold: 12, timeoutSeconds: {{ .Values.probeTimeoutSeconds }}}
          resources: {{ toJson $host.resources }}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rouse-hostd}
            - {name: run, mountPath: /run/rouse, mountPropagation: Bidirectional}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: devices, mountPath: /dev}
            - {name: tls, mountPath: /etc/rouse/tls, readOnly: true}
            {{- if .Values.storage.key }}
            - {name: storage-key, mountPath: /etc/rouse/storage, readOnly: true}
            {{- end }}
            {{- if $host.firecrackerDir }}
            - {name: firecracker, mountPath: /opt/firecracker, readOnly: true}
            {{- end }}
          # The default is under /dev, and so would be made among the node's devices.
          terminationMessagePath: /tmp/termination-log
        {{- if $host.drainWithNode }}
        - name: node
          image: {{ include "rouse.image" (list . "host") }}
          imagePullPolicy: {{ .Values.images.pullPolicy }}
          command: [/usr/bin/rouse-node]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: HOST_DIR, value: /var/lib/rouse-hostd}
            - {name: ROUSE_URL, value: "http://{{ $edges }}:8080"}
            - {name: ROUSE_API_KEY, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: api-key}}}
            - {name: GUARD_POD, value: {{ include "rouse.guard" . | fromYaml | toJson | quote }}}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rouse-hostd}
        {{- end }}
      volumes:
        - {name: data, hostPath: {path: {{ quote $host.dir }}, type: DirectoryOrCreate}}
        - {name: run, hostPath: {path: /run/rouse, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup}}
        - {name: devices, hostPath: {path: /dev}}
        - {name: tls, secret: {secretName: {{ $name }}-host-tls, defaultMode: 0400}}
        {{- if .Values.storage.key }}
        - {name: storage-key, secret: {secretName: {{ $secret }}, defaultMode: 0400, items: [{key: storage-key, path: key}]}}
        {{- end }}
        {{- with $host.firecrackerDir }}
        - {name: firecracker, hostPath: {path: {{ quote . }}, type: Directory}}
        {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-host
automountServiceAccountToken: {{ $host.drainWithNode }}
