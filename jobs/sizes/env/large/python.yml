cpu: 500m
memory: 1Gi
