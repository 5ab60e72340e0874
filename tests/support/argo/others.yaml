# This is never run. It has the kinds of template and artifact that sales.yaml lacks.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: others-}
spec:
  entrypoint: main
  parallelism: 4
  activeDeadlineSeconds: 3600
  nodeSelector: {pool: batch}
  synchronization: {mutexes: [{name: one}]}
  podSpecPatch: '{"containers": [{"name": "main", "tty": true}], "hostname": "{{workflow.parameters.host}}"}'
  arguments:
    parameters:
      - {name: host, value: a, enum: [a, b], description: Where}
      - {name: key, valueFrom: {configMapKeyRef: {name: settings, key: key}}}
  volumes: [{name: scratch, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: work}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  templateDefaults: {container: {imagePullPolicy: Always}}
  hooks:
    running: {expression: workflow.status == "Running", template: call}
  templates:
    - name: main
      steps:
        - - {name: ask, template: ask}
          - {name: pause, inline: {suspend: {duration: 1m}}, continueOn: {failed: true}}
        - - name: work
            template: work
            withSequence: {start: 1, end: "{{=len(workflow.parameters.host)}}", format: "%02d"}
            hooks: {exit: {template: call}}
          - {name: apply, template: apply, withItems: [{a: 1}, {a: [2]}], when: "'{{item.a}}' != 'x'"}
    - {name: ask, suspend: {}}
    - name: call
      http:
        url: "http://hooks/{{workflow.name}}"
        method: POST
        headers: [{name: Token, valueFrom: {secretKeyRef: {name: chat, key: token}}}]
        successCondition: response.statusCode == 201
    - name: apply
      resource: {action: apply, manifest: "kind: ConfigMap\nmetadata: {name: '{{workflow.name}}'}\n"}
    - name: work
      timeout: 90m
      nodeSelector: {disk: ssd}
      retryStrategy: {limit: 2, expression: "asInt(lastRetry.exitCode) in [75, 76]", backoff: {duration: 5, factor: 2, maxDuration: 1h}}
      inputs:
        artifacts:
          - {name: note, path: /in/note, raw: {data: hello}}
          - {name: page, path: /in/page, mode: 0755, http: {url: "http://files/page"}}
          - {name: code, path: /in/code, git: {repo: "http://git/code", revision: "{{workflow.parameters.host}}"}}
          - {name: rows, path: /in/rows, s3: {endpoint: store, bucket: b, key: k, accessKeySecret: {name: s3, key: id}}}
      outputs:
        artifacts: [{name: out, path: /out, s3: {bucket: b, key: out.tgz}}]
      sidecars: [{name: proxy, image: nginx, mirrorVolumeMounts: true}]
      container:
        image: tool:1
        args: ["{{workflow.parameters.key}}", "{{pod.name}}"]
        volumeMounts: [{name: work, mountPath: /work}, {name: scratch, mountPath: /scratch}]
