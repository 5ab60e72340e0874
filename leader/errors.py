"""Defines the errors that a user sees as a message and an exit status, never as a traceback."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Self

Warn = Callable[[str], None]
"""Tells the user about a problem that stops nothing."""


class LeaderError(Exception):
    exit_status = 1


class BadInput(LeaderError):
    """Reports bad usage or a bad job definition."""

    exit_status = 2

    fields: Mapping[str, str] = MappingProxyType({})
    """Says what is wrong with each field of a request, so that a form can show it beside the field."""

    def about(self, field: str, words: str | None = None) -> Self:
        """Name the field that is wrong, and return this error."""
        self.fields = {field: words or str(self)}
        return self


class NotFound(BadInput):
    pass


class Conflict(BadInput):
    """Reports that a name is in use, or that a thing is in the wrong state for a request."""


class Forbidden(BadInput):
    """Reports that the user's role, or a server's restrictions, don't allow a request."""


class Unauthorized(BadInput):
    """Reports that a server accepts neither the token nor the session that it was shown."""


class Canceled(Conflict):
    """Reports that the job was canceled while the command waited for it."""

    exit_status = 130


class Unavailable(LeaderError):
    """Reports that a service can't be reached. A write that raises this may still have been applied."""

    exit_status = 3


class Damaged(Unavailable):
    """Reports a stored record that can't be read. Trying again won't help."""


class Refused(Unavailable):
    """Reports that a service refuses the login, or that its certificate can't be trusted."""


class Unconfirmed(Unavailable):
    """Reports that the sign-in provider has not confirmed a session for too long."""


class StoreRolledBack(Unavailable):
    """Reports that the store holds older data than this process has read, so the process must end."""


class Busy(Unavailable):
    """Reports that a server is at one of its limits."""


class NotOwner(LeaderError):
    """Reports that another leader owns the job."""

    exit_status = 4


class Fault(Unavailable):
    """Tells whoever waits for a job that it has met an error of Leader's own."""

    def __init__(self, message: str, job_id: str) -> None:
        super().__init__(message)
        self.job_id = job_id
