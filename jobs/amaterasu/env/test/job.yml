name: test
master: local[*]
configuration:
  limit: 10
