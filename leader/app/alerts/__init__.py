"""Stores alerts and sends them to channels. The rules that raise them are in `alert_rules`."""
