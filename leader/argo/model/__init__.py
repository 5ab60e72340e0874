"""Holds what is known while a workflow is translated, and what comes of it."""
