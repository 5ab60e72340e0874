# A partitioned ETL: finds the partitions, cleans each one, and gathers the results.
job-name: etl
params:
  least: {default: 0, help: Orders below this amount are left out}
  publish: {default: "no", choices: ["yes", "no"]}
defaults: {attempts: 2, timeout: 10m}

flow:
  - name: list
    file: list_partitions.py
    inputs: [data/]

  - name: clean
    for-each: ${{ actions.list.outputs.partitions }}
    parallelism: 2
    file: clean.py
    args: ["${{ item }}", "${{ params.least }}"]
    inputs: [data/]
    resources: {cpu: 100m, memory: 128Mi, grow-to: 1Gi}
    artifacts: [clean.csv]

  - name: total
    file: total.py
    env: {DROPPED: "${{ actions.clean.outputs.dropped }}"}
    inputs: []
    artifacts: [totals.csv]

  - name: publish
    when: params.publish == 'yes'
    env: {TARGET: "${{ config.target }}"}
    run: |
      echo "would send to $TARGET:"
      cat "$LEADER_INPUTS/total/totals.csv"

finally:
  - name: notify
    run: echo "the job is $LEADER_JOB_STATE"
