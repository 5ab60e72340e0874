"""Reads Argo's objects from files, and keeps the line of each field."""
