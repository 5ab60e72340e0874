# Where a size comes from. Compare `leader run --dry-run` with and without `--env large`.
job-name: sizes
flow:
  - name: from-environment
    file: hello.py

  - name: own
    file: hello.py
    resources: {cpu: 50m, memory: 128Mi}

  - name: capped
    run: echo "no machine has this many CPUs, so the request is capped"
    resources: {cpu: 4096}
