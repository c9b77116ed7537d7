{{- define "rouse.name" -}}
{{ ternary .Release.Name (printf "%s-rouse" .Release.Name) (contains "rouse" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "rouse.secret" -}}
{{ .Values.existingSecret | default (include "rouse.name" .) }}
{{- end }}

{{/* These two take a list: the root, and a component. */}}
{{- define "rouse.labels" -}}
{{ dict "app.kubernetes.io/name" "rouse" "app.kubernetes.io/instance" (first .).Release.Name "app.kubernetes.io/component" (last .) | toJson }}
{{- end }}

{{- define "rouse.image" -}}
{{- $root := first . -}}
{{ printf "%srouse-%s:%v" $root.Values.images.prefix (last .) ($root.Values.images.tag | default $root.Chart.AppVersion) | quote }}
{{- end }}

{{/* A pod is replaced when this changes, since it reads its secrets only as it starts. */}}
{{- define "rouse.checksum" -}}
{{ pick .Values "redis" "storage" "apiKey" "hostSecret" "identities" | toJson | sha256sum }}
{{- end }}
