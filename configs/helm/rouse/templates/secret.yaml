{{- if not .Values.existingSecret }}
{{- $earlier := (lookup "v1" "Secret" .Release.Namespace (include "rouse.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "rouse.name" . }}
  annotations:
    # The sandboxes on the nodes outlive the release, and their secrets and share links open only with this host secret.
    helm.sh/resource-policy: keep
data:
  api-key: {{ .Values.apiKey | toString | b64enc | default (get $earlier "api-key") | default (printf "rouse_%s" (randAlphaNum 32) | b64enc) }}
  host-secret: {{ .Values.hostSecret | toString | b64enc | default (get $earlier "host-secret") | default (randAlphaNum 40 | b64enc) }}
  redis: {{ required "set redis to the URL of a Redis server, such as redis://redis:6379" .Values.redis | b64enc }}
  {{- range $key, $value := dict "storage-key" .Values.storage.key "AWS_ACCESS_KEY_ID" .Values.storage.accessKeyId "AWS_SECRET_ACCESS_KEY" .Values.storage.secretAccessKey }}
  {{- if $value }}
  {{ $key }}: {{ $value | toString | b64enc }}
  {{- end }}
  {{- end }}
{{- end }}
