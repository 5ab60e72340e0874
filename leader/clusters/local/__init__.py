"""Containers as processes on this machine, started by `leader_executor.agent`."""
