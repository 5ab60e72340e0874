{{- if not .Values.existingSecret }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace (include "leader.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "leader.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leader.labels" (list . "server") | nindent 4 }}
  # ZooKeeper's volumes outlast the release, and what they hold is locked to this login.
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range list "token" "zookeeper-password" "broker-password" "pod-broker-password" }}
  {{ . }}: {{ get $stored . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
