"""For pandas actions: see `runtime`."""
