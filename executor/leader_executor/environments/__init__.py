"""Runs a command among its requirements, and shares their install between a job's containers."""
