apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "leader.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leader.labels" (list . "server") | nindent 4 }}
data:
  leader.yml: | {{- include "leader.settings" . | nindent 4 }}
