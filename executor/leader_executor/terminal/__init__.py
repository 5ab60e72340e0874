"""Implements the container's side of `leader shell`. An attempt imports none of it."""
