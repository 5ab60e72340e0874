configuration: {count: 100}
