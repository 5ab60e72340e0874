"""Describes one action: what it was given, and what it waits for."""
