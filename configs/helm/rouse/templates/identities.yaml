{{- $name := include "rouse.name" . }}
{{- $source := .Values.identities | toString | trim | lower }}
{{- if eq $source "generated" }}
{{- /* The authority's key is not kept, so both certificates are made at once, and then stay. */}}
{{- $all := dict }}
{{- range $role := list "edge" "host" }}
{{- $_ := set $all $role (lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s-tls" $name $role)).data }}
{{- end }}
{{- if not (and $all.edge $all.host) }}
{{- $authority := genCA "Rouse cluster authority" 3650 }}
{{- range $role := list "edge" "host" }}
{{- $made := genSignedCert $role nil (list (printf "%s.rouse.invalid" $role)) 3650 $authority }}
{{- $_ := set $all $role (dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key)) }}
{{- end }}
{{- end }}
{{- range $role, $data := $all }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-{{ $role }}-tls
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}
{{- else if eq $source "cert-manager" }}
# The authority is the cluster's own, because any certificate that it signs for a role can reach every sandbox.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-self
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-authority
spec:
  isCA: true
  commonName: Rouse cluster authority
  secretName: {{ $name }}-authority
  duration: 175200h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
spec:
  ca: {secretName: {{ $name }}-authority}
{{- range $role := list "edge" "host" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-{{ $role }}
spec:
  secretName: {{ $name }}-{{ $role }}-tls
  dnsNames: [{{ $role }}.rouse.invalid]
  usages: [digital signature, server auth, client auth]
  duration: 43800h
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ $name }}}
{{- end }}
{{- else }}
{{- fail (printf "identities must be generated or cert-manager, not %q" $source) }}
{{- end }}
