# Example alert rules for Leader. Add this file to `rule_files`, and scrape every replica's /metrics
# under the job name `leader`. Each alert about a pipeline has the labels `pipeline` and `team`.
groups:
  - name: leader-server
    rules:
      - alert: LeaderHasNoPrimary
        expr: absent(leader_on_duty == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Leader is the primary, so no trigger fires and no alert is sent.
      - alert: LeaderReplicaDown
        expr: up{job="leader"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The replica {{ $labels.instance }} doesn't answer.
      - alert: LeaderPipelineMetricsStale
        expr: time() - max(leader_pipelines_measured_timestamp_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Leader can't read its pipelines from the store, so their metrics are out of date.
      - alert: LeaderAlertsNotDelivered
        expr: sum by (channel) (increase(leader_alerts_total{result=~"failed|dropped"}[30m])) > 0
          unless sum by (channel) (increase(leader_alerts_total{result="sent"}[30m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Leader's alerts don't reach the channel {{ $labels.channel }}.

  # `max by` drops the replica's labels, so an alert goes on when another replica becomes the primary.
  - name: leader-pipelines
    rules:
      - alert: LeaderPipelineFailed
        expr: max by (pipeline, team) (leader_pipeline_attention{kind="failed"})
          unless on (pipeline) leader_pipeline_paused == 1
        labels: {severity: critical}
        annotations:
          summary: The latest job of {{ $labels.pipeline }} has failed.
      - alert: LeaderPipelineLate
        expr: max by (pipeline, team) (leader_pipeline_attention{kind="late"})
          unless on (pipeline) leader_pipeline_paused == 1
        labels: {severity: critical}
        annotations:
          summary: The pipeline {{ $labels.pipeline }} has missed its `due` or its `expect-every`.
      - alert: LeaderPipelineDoesNotLoad
        expr: max by (pipeline, team) (leader_pipeline_attention{kind=~"load-error|fetch-error"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The branch of {{ $labels.pipeline }} doesn't load, so an earlier commit is in force.
      - alert: LeaderPipelineWaitsForPerson
        expr: max by (pipeline, team) (leader_pipeline_attention{kind=~"approval|blocked"})
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: A job of {{ $labels.pipeline }} has waited for a person for four hours.
      - alert: LeaderPipelineFailsOften
        expr: |
          sum by (pipeline, team) (increase(leader_pipeline_jobs_total{state="failed"}[6h])) > 2.5
          and
          sum by (pipeline, team) (increase(leader_pipeline_jobs_total{state="failed"}[6h]))
            / sum by (pipeline, team) (increase(leader_pipeline_jobs_total[6h])) > 0.25
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the jobs of {{ $labels.pipeline }} have failed in six hours.
      - alert: LeaderPipelineSlow
        expr: |
          max by (pipeline, team) (leader_pipeline_last_duration_seconds > 300)
            > 2 * max by (pipeline, team) (leader_pipeline_usual_duration_seconds)
        labels: {severity: info}
        annotations:
          summary: The latest job of {{ $labels.pipeline }} took over twice as long as usual.
