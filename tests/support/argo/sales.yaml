# A team's workflows, written for these tests. They use most of what the importer translates.
apiVersion: v1
kind: ConfigMap
metadata: {name: limits}
data: {warehouse: "2"}
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: tools}
spec:
  templates:
    - name: count
      inputs:
        parameters: [{name: label}, {name: unit, default: lines}]
        artifacts: [{name: rows, path: "{{workflow.parameters.root}}/in/rows"}]
      synchronization:
        semaphores: [{configMapKeyRef: {name: limits, key: warehouse}}]
      script:
        image: python:3.13
        command: [python3]
        source: |
          rows = open("{{inputs.artifacts.rows.path}}").readlines()
          print("{{inputs.parameters.label}}", len(rows), '{{inputs.parameters.unit}}')
---
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata: {name: sales}
spec:
  schedules: ["30 2 * * *"]
  timezone: Asia/Tokyo
  concurrencyPolicy: Forbid
  workflowSpec:
    entrypoint: main
    onExit: report
    podGC: {strategy: OnPodSuccess}
    podMetadata: {labels: {team: data}}
    arguments:
      parameters:
        - {name: root, value: /data}
        - {name: regions, value: '["eu", "us"]'}
    templates:
      - name: main
        dag:
          tasks:
            - {name: extract, template: extract}
            - name: each
              depends: extract
              template: region
              withParam: "{{workflow.parameters.regions}}"
              arguments:
                parameters: [{name: region, value: "{{=sprig.upper(item)}}"}]
                artifacts: [{name: rows, from: "{{tasks.extract.outputs.artifacts.rows}}"}]
            - name: check
              template: say
              arguments: {parameters: [{name: text, value: bad}, {name: code, value: 3}]}
            - name: mend
              depends: check.Failed
              template: say
              arguments: {parameters: [{name: text, value: "code {{tasks.check.exitCode}}"}]}
            - name: never
              depends: extract
              when: "{{tasks.extract.outputs.parameters.size}} > 100"
              template: say
              arguments: {parameters: [{name: text, value: large}]}
            - name: climb
              depends: never
              template: climb
              arguments: {parameters: [{name: at, value: 0}]}
            - name: total
              depends: each && mend && climb
              template: say
              arguments: {parameters: [{name: text, value: "{{tasks.each.outputs.parameters.said}}"}]}
      - name: region
        inputs:
          parameters: [{name: region}]
          artifacts: [{name: rows}]
        steps:
          # This has the name of the outer step whose artifact it reads.
          - - name: extract
              templateRef: {name: tools, template: count}
              arguments:
                parameters: [{name: label, value: "{{inputs.parameters.region}}"}]
                artifacts: [{name: rows, from: "{{inputs.artifacts.rows}}"}]
        parallelism: 1
        outputs:
          parameters: [{name: said, valueFrom: {parameter: "{{steps.extract.outputs.result}}"}}]
      - name: climb
        inputs: {parameters: [{name: at}]}
        steps:
          - - name: add
              template: say
              arguments: {parameters: [{name: text, value: "{{=asInt(inputs.parameters.at) + 1}}"}]}
          - - name: again
              template: climb
              when: "{{steps.add.outputs.result}} < 2"
              arguments: {parameters: [{name: at, value: "{{steps.add.outputs.result}}"}]}
      - name: extract
        retryStrategy: {limit: 1, backoff: {duration: 1s}}
        container:
          image: busybox
          workingDir: "{{workflow.parameters.root}}/work"
          command: [sh, -c]
          args: ["printf 'a\\nb\\n' > rows; false; echo 2 > size"]
          resources: {requests: {memory: 64Mi}, limits: {memory: 128Mi}}
        outputs:
          parameters:
            - {name: size, globalName: size, valueFrom: {path: "{{workflow.parameters.root}}/work/size"}}
          artifacts: [{name: rows, path: "{{workflow.parameters.root}}/work/rows"}]
      - name: say
        inputs: {parameters: [{name: text}, {name: code, value: 0}]}
        container:
          image: busybox
          command: [sh, -c]
          args: ["echo '{{inputs.parameters.text}}'; exit $(CODE)"]
          env: [{name: CODE, value: "{{inputs.parameters.code}}"}]
      - name: report
        container:
          image: busybox
          command: [echo, "{{workflow.status}}", "{{workflow.outputs.parameters.size}}", "in {{workflow.duration}} s"]
