# A parameter sweep. Run it again with -p penalties='[0, 1, 10, 100, 3]': only the new one is fitted.
job-name: sweep
params:
  penalties: [0, 1, 10, 100]
  seed: 7
defaults: {resources: {cpu: 100m, memory: 128Mi}}

flow:
  - name: sample
    file: sample.py
    inputs: [params.seed]
    artifacts: [train.json, test.json]
    cache: true

  - name: fit
    for-each: ${{ params.penalties }}
    file: fit.py
    inputs: []
    cache: {ttl: 7d}

  - name: best
    needs: [fit]
    file: best.py
    args: ["${{ params.penalties }}", "${{ actions.fit.outputs.error }}"]
