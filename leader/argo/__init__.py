"""Translates the workflows of Argo Workflows into job folders."""
