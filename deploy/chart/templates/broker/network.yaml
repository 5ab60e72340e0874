{{- if and .Values.networkPolicy.enabled (include "leader.bundlesBroker" .) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "leader.name" . }}-broker
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leader.labels" (list . "broker") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "leader.selector" (list . "broker") | nindent 6 }}
  ingress:
    - ports: [{port: 61613}]
      from:
        - podSelector:
            matchLabels: {{- include "leader.selector" (list . "server") | nindent 14 }}
        - podSelector:
            matchLabels: {{- include "leader.selector" (list . "doctor") | nindent 14 }}
        {{- range include "leader.jobsNamespaces" . | splitList " " }}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote . }}
        {{- end }}
{{- end }}
