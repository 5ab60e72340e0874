"""Reads the Python packages that an action requires, from lists, projects, locks and scripts."""
