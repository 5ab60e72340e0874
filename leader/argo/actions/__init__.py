"""Translates the templates that do work, each into an action."""
