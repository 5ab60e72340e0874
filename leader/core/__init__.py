"""The rules: facts go in, changes and orders come out. No I/O, clock, threads or randomness."""
