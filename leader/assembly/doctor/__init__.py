"""The checks of `leader doctor`."""
