apiVersion: v1
kind: Service
metadata:
  name: {{ include "leader.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leader.labels" (list . "server") | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "leader.selector" (list . "server") | nindent 4 }}
  ports:
    - name: api
      port: {{ .Values.service.port }}
      targetPort: api
      appProtocol: {{ empty .Values.tlsSecret | ternary "http" "https" }}
