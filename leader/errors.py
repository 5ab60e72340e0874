"""The failures that a user sees as a message and an exit status, never as a traceback."""


class LeaderError(Exception):
    exit_status = 1


class BadInput(LeaderError):
    """Bad usage or a bad job definition."""

    exit_status = 2


class Unavailable(LeaderError):
    """A service can't be reached. If this ends a write, the write may still have been applied."""

    exit_status = 3


class NotOwner(LeaderError):
    """Another leader owns the job."""

    exit_status = 4
