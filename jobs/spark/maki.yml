# PySpark with the SDK. With --env cluster on Kubernetes, it gets executor pods.
job-name: spark
flow:
  - name: squares
    runner: spark/pyspark
    file: squares.py
    env: {GREETING: hello}
