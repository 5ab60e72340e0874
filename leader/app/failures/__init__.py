"""Explains failures: the lines that matter, which failed alike, and what to type next."""
