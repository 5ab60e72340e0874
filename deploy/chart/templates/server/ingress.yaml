{{- if .Values.ingress.host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "leader.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leader.labels" (list . "server") | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .Values.ingress.tlsSecret }}
  tls:
    - hosts: [{{ quote .Values.ingress.host }}]
      secretName: {{ quote .Values.ingress.tlsSecret }}
  {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          # These paths leave out the probes and the metrics, which need no token.
          {{- $prefix := get .Values.settings "path-prefix" | trimSuffix "/" }}
          {{- if $prefix }}
          - path: {{ quote $prefix }}
            pathType: Exact
            backend:
              service: {name: {{ include "leader.name" . }}, port: {name: api}}
          {{- end }}
          {{- range list "/" "/api" "/hooks" "/static" "/pipelines" "/jobs" "/new" "/schedules" "/units" "/audit" }}
          - path: {{ print $prefix . | quote }}
            pathType: {{ eq . "/" | ternary "Exact" "Prefix" }}
            backend:
              service: {name: {{ include "leader.name" $ }}, port: {name: api}}
          {{- end }}
{{- end }}
