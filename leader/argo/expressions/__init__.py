"""Translates Argo's tags, expressions and conditions into Leader's expressions."""
