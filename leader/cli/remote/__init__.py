"""The commands' side of a server."""
