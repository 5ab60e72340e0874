"""What the commands and the server share. The only place that picks and wires adapters."""
