"""Translates the templates that call other templates, each into a flow."""
