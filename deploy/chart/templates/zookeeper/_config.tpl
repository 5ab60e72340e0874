{{- define "leader.zookeeperConfig" -}}
dataDir=/data
clientPort=2181
# Sessions may then be from 2 s to 10 min, as `session-timeout` asks.
tickTime=1000
maxSessionTimeout=600000
initLimit=60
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
