"""Opens a shell in a new container that is like an attempt's, and changes nothing in its job."""
