"""Whether a command works on the store, or asks a server."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from leader.assembly import keeping
from leader.assembly.desk import Desk, StoreDesk
from leader.assembly.settings import Settings
from leader.cli import terminal
from leader.ports.store import Store

if TYPE_CHECKING:
    from leader.cli.remote.client import Client


def server_of(settings: Settings) -> "Client | None":
    if not settings["server"]:
        return None
    from leader.cli.remote.client import Client

    return Client(settings)


@contextlib.contextmanager
def opened_store(settings: Settings) -> Iterator[Store]:
    with contextlib.ExitStack() as stack:
        yield keeping.open_store(settings, stack)


@contextlib.contextmanager
def opened_desk(settings: Settings) -> Iterator[Desk]:
    if server := server_of(settings):
        from leader.cli.remote.desk import RemoteDesk

        yield RemoteDesk(server)
    else:
        with opened_store(settings) as store:
            yield StoreDesk(settings, store, terminal.warn)


def end_if_unread() -> None:
    if not terminal.out().has_reader():
        sys.exit(128 + signal.SIGPIPE)
