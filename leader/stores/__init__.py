"""Adapters for `ports.store`."""
