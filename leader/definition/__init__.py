"""From a git source or a folder, through maki.yml and its environment, to a checked plan."""
