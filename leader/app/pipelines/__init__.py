"""Keeps the pipelines, follows their branches, and starts their jobs as their triggers say."""
