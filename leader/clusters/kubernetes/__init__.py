"""Containers as pods: one pod an attempt, and one list-and-watch a job."""
