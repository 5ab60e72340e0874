"""Keeps the secret that `leader login` gets, in a file for that server which only its user can read."""

import hashlib
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from leader.config.settings import Settings
from leader.errors import BadInput


class Login(Struct, frozen=True):
    servers: tuple[str, ...]
    name: str
    secret: str


def read(settings: Settings) -> Login | None:
    """Return the login for the server. Its secret goes to no address that it was not made for."""
    if not (file := _file(settings, settings.server[0])).exists():
        return None
    try:
        login = msgspec.json.decode(file.read_bytes(), type=Login)
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(f"{file} can't be read ({error}): run `leader login`") from None
    return login if set(settings.server) <= set(login.servers) else None


def save(settings: Settings, login: Login) -> None:
    for server in settings.server:
        file = _file(settings, server)
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        draft = file.with_name(f"{file.name}.{os.getpid()}")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as opened:
                opened.write(msgspec.json.encode(login))
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)


def delete(settings: Settings, login: Login) -> None:
    for server in login.servers:
        _file(settings, server).unlink(missing_ok=True)


def _file(settings: Settings, server: str) -> Path:
    return settings.home / "logins" / f"{hashlib.sha256(server.encode()).hexdigest()[:20]}.json"
