# Run these with `promtool test rules deploy/prometheus/alerts_test.yml`.
rule_files: [alerts.yml]
tests:
  - name: the server
    interval: 1m
    input_series:
      - {series: 'leader_on_duty{instance="a"}', values: 1x10 stale}
      - {series: 'leader_on_duty{instance="b"}', values: 0x60}
      - {series: 'up{job="leader", instance="a"}', values: 1x10 0x50}
      - {series: 'leader_pipelines_measured_timestamp_seconds', values: 0+60x10 600x50}
      - {series: 'leader_alerts_total{channel="chat", result="failed"}', values: 0+1x60}
      - {series: 'leader_alerts_total{channel="mail", result="failed"}', values: 0+1x60}
      - {series: 'leader_alerts_total{channel="mail", result="sent"}', values: 0+1x60}
    alert_rule_test:
      - {eval_time: 10m, alertname: LeaderHasNoPrimary, exp_alerts: []}
      - eval_time: 20m
        alertname: LeaderHasNoPrimary
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of Leader is the primary, so no trigger fires and no alert is sent.
      - eval_time: 20m
        alertname: LeaderReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: leader, instance: a}
            exp_annotations:
              summary: The replica a doesn't answer.
      - {eval_time: 15m, alertname: LeaderPipelineMetricsStale, exp_alerts: []}
      - eval_time: 30m
        alertname: LeaderPipelineMetricsStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Leader can't read its pipelines from the store, so their metrics are out of date.
      - eval_time: 30m
        alertname: LeaderAlertsNotDelivered
        exp_alerts:
          - exp_labels: {severity: warning, channel: chat}
            exp_annotations:
              summary: Leader's alerts don't reach the channel chat.

  - name: pipelines
    interval: 1m
    input_series:
      - {series: 'leader_pipeline_attention{pipeline="etl", team="data", kind="failed"}', values: 1x300}
      - {series: 'leader_pipeline_attention{pipeline="etl", team="data", kind="late"}', values: 1x300}
      - {series: 'leader_pipeline_attention{pipeline="old", team="data", kind="failed"}', values: 1x300}
      - {series: 'leader_pipeline_paused{pipeline="old", team="data"}', values: 1x300}
      - {series: 'leader_pipeline_paused{pipeline="etl", team="data"}', values: 0x300}
      - {series: 'leader_pipeline_attention{pipeline="etl", team="data", kind="load-error", instance="a"}', values: 1x9 stale}
      - {series: 'leader_pipeline_attention{pipeline="etl", team="data", kind="load-error", instance="b"}', values: _x10 1x290}
      - {series: 'leader_pipeline_attention{pipeline="etl", team="data", kind="approval"}', values: 1x300}
      - {series: 'leader_pipeline_jobs_total{pipeline="etl", team="data", state="failed"}', values: 0+0.1x300}
      - {series: 'leader_pipeline_jobs_total{pipeline="etl", team="data", state="complete"}', values: 0+0.1x300}
      - {series: 'leader_pipeline_jobs_total{pipeline="busy", team="data", state="failed"}', values: 0+0.1x300}
      - {series: 'leader_pipeline_jobs_total{pipeline="busy", team="data", state="complete"}', values: 0+1x300}
      - {series: 'leader_pipeline_last_duration_seconds{pipeline="etl", team="data"}', values: 900x300}
      - {series: 'leader_pipeline_usual_duration_seconds{pipeline="etl", team="data"}', values: 400x300}
      - {series: 'leader_pipeline_last_duration_seconds{pipeline="busy", team="data"}', values: 9x300}
      - {series: 'leader_pipeline_usual_duration_seconds{pipeline="busy", team="data"}', values: 1x300}
    alert_rule_test:
      - eval_time: 1m
        alertname: LeaderPipelineFailed
        exp_alerts:
          - exp_labels: {pipeline: etl, team: data, severity: critical}
            exp_annotations:
              summary: The latest job of etl has failed.
      - eval_time: 1m
        alertname: LeaderPipelineLate
        exp_alerts:
          - exp_labels: {pipeline: etl, team: data, severity: critical}
            exp_annotations:
              summary: The pipeline etl has missed its `due` or its `expect-every`.
      - {eval_time: 10m, alertname: LeaderPipelineDoesNotLoad, exp_alerts: []}
      - eval_time: 16m
        alertname: LeaderPipelineDoesNotLoad
        exp_alerts:
          - exp_labels: {pipeline: etl, team: data, severity: warning}
            exp_annotations:
              summary: The branch of etl doesn't load, so an earlier commit is in force.
      - {eval_time: 3h, alertname: LeaderPipelineWaitsForPerson, exp_alerts: []}
      - eval_time: 5h
        alertname: LeaderPipelineWaitsForPerson
        exp_alerts:
          - exp_labels: {pipeline: etl, team: data, severity: warning}
            exp_annotations:
              summary: A job of etl has waited for a person for four hours.
      - eval_time: 5h
        alertname: LeaderPipelineFailsOften
        exp_alerts:
          - exp_labels: {pipeline: etl, team: data, severity: warning}
            exp_annotations:
              summary: Over a quarter of the jobs of etl have failed in six hours.
      - eval_time: 1m
        alertname: LeaderPipelineSlow
        exp_alerts:
          - exp_labels: {pipeline: etl, team: data, severity: info}
            exp_annotations:
              summary: The latest job of etl took over twice as long as usual.
