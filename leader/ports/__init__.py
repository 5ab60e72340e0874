"""What the runtime needs from the world. Each port has one contract suite, run on every adapter."""
