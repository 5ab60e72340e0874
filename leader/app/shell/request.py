"""Defines what a user asks of a shell, and how a terminal talks to one."""

from collections.abc import Callable
from typing import Annotated, Protocol

from msgspec import Meta, Struct

Cells = Annotated[int, Meta(ge=0, le=65535)]
Argument = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
OnFrame = Callable[[bytes], None]
"""Takes a frame for the terminal, without blocking. `leader_executor.terminal.frames` defines them."""


class ShellRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    action: str
    attempt: Annotated[int, Meta(ge=1)] | None = None
    reload: bool = False
    command: tuple[Argument, ...] = ()
    """Is empty for the image's own shell."""
    size: tuple[Cells, Cells] | None = None
    """Gives the terminal's rows and columns. Without them, the command gets pipes."""
    term: Argument = "xterm"


class Shell(Protocol):
    def run(self, on_frame: OnFrame) -> int:
        """Start the container, and return the command's exit status once the container has gone."""

    def send(self, frame: bytes) -> None:
        """Send a frame without blocking. Any thread, and a signal's handler, may call this."""
