{{/* The parts that the server's pods and the doctor's share, so that it checks what they really have. */}}

{{/* The Secrets that hold certificates, by the folder that each is mounted at. */}}
{{- define "leader.certificates" -}}
{{- $all := dict
  "tls" .Values.tlsSecret
  "zookeeper-ca" .Values.zookeeper.caSecret
  "zookeeper-client" .Values.zookeeper.clientSecret
  "broker-ca" .Values.broker.caSecret -}}
{{- range $folder, $secret := $all }}
{{- if $secret }}
{{ $folder }}: {{ quote $secret }}
{{- end }}
{{- end }}
{{- end }}

{{- define "leader.settings" -}}
{{- $hosts := include "leader.zookeeperHosts" . | replace " " ":2181," | printf "%s:2181/leader" -}}
{{- $own := dict
  "cluster" "kubernetes"
  "namespace" (include "leader.jobsNamespace" .)
  "storage" (.Values.storage.s3 | default "/storage") -}}
{{- if not .Values.standalone -}}
{{- $_ := set $own "zookeeper" (.Values.zookeeper.external | default $hosts) -}}
{{- else if .Values.zookeeper.external -}}
{{- fail "standalone keeps jobs on its volume, and can't go with zookeeper.external" -}}
{{- end -}}
{{- $files := dict
  "tls" (dict "tls-cert" "tls.crt" "tls-key" "tls.key")
  "zookeeper-ca" (dict "zookeeper-ca" "ca.crt")
  "zookeeper-client" (dict "zookeeper-cert" "tls.crt" "zookeeper-key" "tls.key")
  "broker-ca" (dict "broker-ca" "ca.crt") -}}
{{- range $folder, $_ := include "leader.certificates" . | fromYaml -}}
{{- range $setting, $file := get $files $folder -}}
{{- $_ := set $own $setting (printf "/etc/leader-certificates/%s/%s" $folder $file) -}}
{{- end -}}
{{- end -}}
{{- if and .Values.ingress.host (not (hasKey .Values.settings "public-url")) (not (contains "*" .Values.ingress.host)) -}}
{{- $scheme := empty .Values.ingress.tlsSecret | ternary "http" "https" -}}
{{- $_ := set $own "public-url" (printf "%s://%s%s" $scheme .Values.ingress.host (get .Values.settings "path-prefix")) -}}
{{- end -}}
{{- toYaml (merge $own (deepCopy .Values.settings)) -}}
{{- end }}

{{- define "leader.onOneNode" -}}
{{- if and (include "leader.hasVolume" .) (eq (include "leader.accessMode" .) "ReadWriteOnce") }}true{{ end -}}
{{- end }}

{{- define "leader.serverPod" -}}
{{ include "leader.podBasics" (list . 10001 .Values) }}
serviceAccountName: {{ include "leader.name" . }}
affinity:
  {{- if .Values.affinity }}
  {{- toYaml .Values.affinity | nindent 2 }}
  {{- else if include "leader.onOneNode" . }}
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {{- include "leader.selector" (list . "server") | nindent 12 }}
  {{- else }}
  {{- include "leader.spread" (list . "server") | nindent 2 }}
  {{- end }}
volumes:
  - {name: home, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
  - {name: settings, configMap: {name: {{ include "leader.name" . }}}}
  {{- if include "leader.hasVolume" . }}
  - name: storage
    persistentVolumeClaim:
      claimName: {{ .Values.storage.volume.existingClaim | default (printf "%s-storage" (include "leader.name" .)) | quote }}
  {{- end }}
  {{- range $folder, $secret := include "leader.certificates" . | fromYaml }}
  - {name: {{ $folder }}, secret: {secretName: {{ quote $secret }}}}
  {{- end }}
  {{- with .Values.volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "leader.serverImage" -}}
{{- $repository := required "set image.repository to where you have pushed the Dockerfile's image" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
{{ include "leader.containerSecurity" . }}
{{- end }}

{{- define "leader.serverContainer" -}}
{{ include "leader.serverImage" . }}
env:
  - {name: LEADER_CONFIG, value: /etc/leader/leader.yml}
  {{- /* A user that the image doesn't know would have no home that it can write in. */}}
  - {name: HOME, value: /var/lib/leader}
  {{- if .Values.standalone }}
  - {name: LEADER_HOME, value: /storage/home}
  {{- end }}
  {{- include "leader.fromSecret" (list . "LEADER_TOKEN" "token") | nindent 2 }}
  {{- /* The passwords' names begin with LEADER_, which keeps them from the programs that it starts. */}}
  {{- if include "leader.bundlesZooKeeper" . }}
  {{- include "leader.fromSecret" (list . "LEADER_CHART_ZOOKEEPER" "zookeeper-password") | nindent 2 }}
  - {name: LEADER_ZOOKEEPER_LOGIN, value: "leader:$(LEADER_CHART_ZOOKEEPER)"}
  {{- else if .Values.zookeeper.loginSecret }}
  - name: LEADER_ZOOKEEPER_LOGIN
    valueFrom: {secretKeyRef: {name: {{ quote .Values.zookeeper.loginSecret }}, key: login}}
  {{- end }}
  {{- with .Values.broker.externalSecret }}
  - {name: LEADER_BROKER, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: broker}}}
  - {name: LEADER_POD_BROKER, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: pod-broker}}}
  {{- end }}
  {{- if include "leader.bundlesBroker" . }}
  {{- include "leader.fromSecret" (list . "LEADER_CHART_BROKER" "broker-password") | nindent 2 }}
  {{- include "leader.fromSecret" (list . "LEADER_CHART_POD_BROKER" "pod-broker-password") | nindent 2 }}
  - {name: LEADER_BROKER, value: "stomp://leader:$(LEADER_CHART_BROKER)@{{ include "leader.brokerHost" . }}:61613"}
  - {name: LEADER_POD_BROKER, value: "stomp://pod:$(LEADER_CHART_POD_BROKER)@{{ include "leader.brokerHost" . }}:61613"}
  {{- end }}
  {{- with .Values.channelsSecret }}
  - {name: LEADER_CHANNELS, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: channels}}}
  {{- end }}
  {{- with .Values.oidcSecret }}
  - {name: LEADER_OIDC_CLIENT_SECRET, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: client-secret}}}
  - name: LEADER_OIDC_DEVICE_CLIENT_SECRET
    valueFrom: {secretKeyRef: {name: {{ quote . }}, key: device-client-secret, optional: true}}
  {{- end }}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
envFrom: {{ toJson .Values.envFrom }}
volumeMounts:
  - {name: home, mountPath: /var/lib/leader}
  - {name: tmp, mountPath: /tmp}
  - {name: settings, mountPath: /etc/leader, readOnly: true}
  {{- if include "leader.hasVolume" . }}
  - {name: storage, mountPath: /storage}
  {{- end }}
  {{- range $folder, $_ := include "leader.certificates" . | fromYaml }}
  - {name: {{ $folder }}, mountPath: /etc/leader-certificates/{{ $folder }}, readOnly: true}
  {{- end }}
  {{- with .Values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
