"""The HTTP API. A route checks the caller, calls the replica, and records what was done."""
