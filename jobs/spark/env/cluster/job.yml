master: cluster
configuration: {count: 100}
