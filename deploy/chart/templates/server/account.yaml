apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "leader.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leader.labels" (list . "server") | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
