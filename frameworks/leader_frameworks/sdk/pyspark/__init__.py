"""For pyspark actions: see `runtime`."""
