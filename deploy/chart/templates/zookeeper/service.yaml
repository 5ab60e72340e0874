{{- if not .Values.zookeeper.external }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "leader.name" . }}-zookeeper
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leader.labels" (list . "zookeeper") | nindent 4 }}
spec:
  clusterIP: None
  # A member is ready only once it has found the others.
  publishNotReadyAddresses: true
  selector: {{- include "leader.selector" (list . "zookeeper") | nindent 4 }}
  ports:
    - {name: client, port: 2181}
{{- end }}
