name: default
master: local
configuration:
  limit: 100
