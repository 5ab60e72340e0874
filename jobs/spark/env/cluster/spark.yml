cpu: 200m
spark.driver.memory: 512m
spark.executor.instances: 1
spark.executor.memory: 512m
spark.kubernetes.executor.request.cores: 200m
