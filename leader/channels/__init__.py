"""Adapters for `ports.channel`."""
