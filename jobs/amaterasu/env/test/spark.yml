sparkConfiguration:
  spark.driver.memory: 512m
  spark.sql.shuffle.partitions: 2
  spark.ui.enabled: false
