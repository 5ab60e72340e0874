"""The web interface: static pages, and the routes that only they use."""
