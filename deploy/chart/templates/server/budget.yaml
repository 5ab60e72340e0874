{{- /* Replicas that must share a node could never be drained from it one by one. */ -}}
{{- if not (include "leader.onOneNode" .) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "leader.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leader.labels" (list . "server") | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "leader.selector" (list . "server") | nindent 6 }}
{{- end }}
