{{/* Short enough for a StatefulSet's suffix and its revision label. */}}
{{- define "leader.name" -}}
{{- $name := contains "leader" .Release.Name | ternary .Release.Name (printf "%s-leader" .Release.Name) -}}
{{- $name | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "leader.secret" -}}
{{- .Values.existingSecret | default (include "leader.name" .) -}}
{{- end }}

{{- define "leader.jobsNamespace" -}}
{{- .Values.jobs.namespace | default (printf "%s-jobs" (.Release.Namespace | trunc 58)) -}}
{{- end }}

{{/* The namespace for jobs and those of the teams, parted by spaces. */}}
{{- define "leader.jobsNamespaces" -}}
{{- $all := list (include "leader.jobsNamespace" .) -}}
{{- range $team := get .Values.settings "teams" | default dict -}}
{{- with get ($team | default dict) "namespace" -}}
{{- $all = append $all . -}}
{{- end -}}
{{- end -}}
{{- $all | uniq | join " " -}}
{{- end }}

{{- define "leader.brokerHost" -}}
{{- include "leader.name" . }}-broker.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The bundled members, parted by spaces. */}}
{{- define "leader.zookeeperHosts" -}}
{{- $name := printf "%s-zookeeper" (include "leader.name" .) -}}
{{- range $number := until (int .Values.zookeeper.replicas) -}}
{{ if $number }} {{ end }}{{ $name }}-{{ $number }}.{{ $name }}.{{ $.Release.Namespace }}.svc
{{- end -}}
{{- end }}

{{/* These two take a list: the root, and a component. */}}
{{- define "leader.selector" -}}
app.kubernetes.io/name: leader
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "leader.labels" -}}
{{- $root := first . -}}
{{ include "leader.selector" . }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Each of these gives "true", or nothing. */}}
{{- define "leader.bundlesZooKeeper" -}}
{{- if not (or .Values.standalone .Values.zookeeper.external) }}true{{ end -}}
{{- end }}

{{- define "leader.bundlesBroker" -}}
{{- if not (or .Values.standalone .Values.broker.externalSecret) }}true{{ end -}}
{{- end }}

{{- define "leader.hasVolume" -}}
{{- if or .Values.standalone (not .Values.storage.s3) }}true{{ end -}}
{{- end }}

{{- define "leader.accessMode" -}}
{{- .Values.standalone | ternary "ReadWriteOnce" .Values.storage.volume.accessMode -}}
{{- end }}
