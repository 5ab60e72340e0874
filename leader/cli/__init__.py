"""Commands and terminal output. The only place that picks and wires adapters."""
