---
# In the style of Amaterasu's first generation: exports pass from Scala through SQL to PySpark.
job-name: amaterasu
flow:
    - name: make_numbers
      type: spark-scala
      file: numbers.scala
      exports:
          all_numbers: parquet
          names: json
    - name: query
      group: spark
      type: sql
      src: query.sql
      exports:
          totals: orc
    - name: report
      runner:
          group: spark
          type: pyspark
      file: report.py
      error:
          name: alert
          runner: {group: python, type: python}
          file: alert.py
...
