"""Adapters for `ports.cluster`."""
