{{- define "leader.zookeeperConfig" -}}
dataDir=/data
clientPort=2181
# Sessions may then be from 2 s to 10 min, as `session-timeout` asks.
tickTime=1000
maxSessionTimeout=600000
# A leader that its followers fail to reach holds up the next election for this long.
initLimit=20
syncLimit=5
autopurge.purgeInterval=1
autopurge.snapRetainCount=3
admin.enableServer=false
4lw.commands.whitelist=srvr,ruok,mntr
# A new pod's own name takes a moment to resolve.
quorumListenOnAllIPs=true
{{- range $number, $host := splitList " " (include "leader.zookeeperHosts" .) }}
server.{{ add1 $number }}={{ $host }}:2888:3888
{{- end }}
{{- end }}

{{/* Java would remember for 10 s that a new member's name didn't resolve. No flag overrides that. */}}
{{- define "leader.zookeeperJava" -}}
networkaddress.cache.ttl=2
networkaddress.cache.negative.ttl=0
{{- end }}
