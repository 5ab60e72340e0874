"""For python actions: see `runtime`."""
