{{- range $namespace := include "leader.jobsNamespaces" . | splitList " " }}
{{- if eq $namespace $.Release.Namespace }}
{{- fail "jobs.namespace and the teams' namespaces can't be the release's own: a job could read the admin's token there" }}
{{- end }}
{{- if $.Values.jobs.createNamespace }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    {{- include "leader.labels" (list $ "jobs") | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ $.Values.jobs.podSecurity }}
  # It holds the jobs' own Secrets, and stored jobs know it by its UID.
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
{{- end }}
