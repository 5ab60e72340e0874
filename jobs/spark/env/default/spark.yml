spark.driver.memory: 512m
