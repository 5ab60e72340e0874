"""Drives one job through the ports: observe, decide, record, act. And follows one."""
