"""Writes translated jobs as a person would."""
