"""Adapters for `ports.storage`."""
