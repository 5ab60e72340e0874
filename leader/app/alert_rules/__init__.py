"""Decides when a job or a pipeline raises an alert, and what it says."""
