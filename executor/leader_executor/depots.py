"""The three ways between an executor and the storage's artifacts. The go says which to take.

An archive is kept in parts, so that a failed upload repeats little, and no object grows too large.
A depot raises `OSError` where trying again may help.
"""

from __future__ import annotations

import os

from leader_executor import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from http.client import HTTPResponse
    from typing import Any

    from leader_executor.line import Line

CHUNK_BYTES = 2**20
HTTP_SECONDS = 30


class Missing(Exception):
    """The storage has answered, and doesn't have it."""


class FolderDepot:
    """The storage is a folder on this machine."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def put(self, part: str, path: str, tick: Callable[[], None]) -> None:
        os.makedirs(self._folder, exist_ok=True)
        target = f"{self._folder}/{part}"
        try:
            os.link(path, target)
        except OSError:  # another file system, or a second try
            with open(target + "~", "wb") as file:
                file.writelines(_read(path, 0, tick))
            os.replace(target + "~", target)
        for written in (target, self._folder):
            descriptor = os.open(written, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def get(self, part: str, offset: int) -> Iterator[bytes]:
        try:
            yield from _read(f"{self._folder}/{part}", offset, lambda: None)
        except FileNotFoundError:
            raise Missing from None


class SignedDepot:
    """The storage is an object store, and each request has an address that the leader signed."""

    def __init__(self, line: Line, uploads: dict[str, str]) -> None:
        self._line = line
        self._uploads = uploads

    def put(self, part: str, path: str, tick: Callable[[], None]) -> None:
        url = self._uploads.get(part) or self._sign(part, write=True)
        headers = {
            "Content-Length": str(os.path.getsize(path)),
            "Content-Type": "application/x-tar",
        }
        try:
            _request("PUT", url, headers, _read(path, 0, tick)).close()
        except (OSError, Missing) as error:
            # The address may have expired. While the storage is merely away, it needs no leader.
            if not isinstance(error, ConnectionRefusedError):
                self._uploads.pop(part, None)
            raise OSError(str(error) or "the bucket is gone") from None

    def get(self, part: str, offset: int) -> Iterator[bytes]:
        import http.client

        headers = {"Range": f"bytes={offset}-"} if offset else {}
        with _request("GET", self._sign(part, write=False), headers, None) as response:
            try:
                while chunk := response.read(CHUNK_BYTES):
                    yield chunk
            except http.client.HTTPException as error:
                raise OSError(repr(error)) from None
            if response.length:
                raise OSError("the connection was closed early")

    def _sign(self, part: str, *, write: bool) -> str:
        wanted: dict[str, Any] = {"part": part, "write": write}
        reply, _ = self._line.ask(wire.BULK, "sign", {"kind": "signed", **wanted}, **wanted)
        return str(_checked(reply)["url"])


class RelayDepot:
    """Only the leader can reach the storage, so the bytes cross the broker."""

    def __init__(self, line: Line) -> None:
        self._line = line

    def put(self, part: str, path: str, tick: Callable[[], None]) -> None:
        size, offset = os.path.getsize(path), 0
        with open(path, "rb") as file:
            while offset < size:
                file.seek(offset)
                chunk = file.read(wire.CHUNK_BYTES)
                wanted: dict[str, Any] = {"part": part, "offset": offset}
                answer = {"kind": "written", **wanted}
                last = offset + len(chunk) == size
                reply, _ = self._line.ask(
                    wire.BULK, "write-part", answer, chunk, last=last, **wanted
                )
                # A leader on another machine has less, and says so.
                offset = min(_checked(reply)["length"], offset + len(chunk))
                tick()

    def get(self, part: str, offset: int) -> Iterator[bytes]:
        while True:
            wanted: dict[str, Any] = {"part": part, "offset": offset}
            reply, chunk = self._line.ask(
                wire.BULK, "read-part", {"kind": "bytes", **wanted}, **wanted
            )
            if _checked(reply).get("missing"):
                raise Missing
            yield chunk
            if len(chunk) < wire.CHUNK_BYTES:
                return
            offset += len(chunk)


def choose(line: Line, way: dict[str, Any]) -> FolderDepot | SignedDepot | RelayDepot:
    if "folder" in way:
        return FolderDepot(way["folder"])
    return SignedDepot(line, way["uploads"]) if "uploads" in way else RelayDepot(line)


def _checked(reply: dict[str, Any]) -> dict[str, Any]:
    if reply.get("problem"):
        raise OSError(reply["problem"])
    return reply


def _read(path: str, offset: int, tick: Callable[[], None]) -> Iterator[bytes]:
    with open(path, "rb") as file:
        file.seek(offset)
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
            tick()


def _request(
    method: str, url: str, headers: dict[str, str], body: Iterator[bytes] | None
) -> HTTPResponse:
    """No message holds the address, as that is a key to the object."""
    import http.client
    import urllib.error
    import urllib.request

    try:
        request = urllib.request.Request(url, body, headers, method=method)
        response: HTTPResponse = urllib.request.urlopen(request, timeout=HTTP_SECONDS)
    except urllib.error.HTTPError as error:
        error.close()
        if error.code in (404, 416):
            raise Missing from None
        raise OSError(f"the storage answers {error.code} {error.reason}") from None
    except urllib.error.URLError as error:
        refused = isinstance(error.reason, ConnectionRefusedError)
        raise (ConnectionRefusedError if refused else OSError)(
            f"{request.host} can't be reached: {error.reason}"
        ) from None
    except http.client.HTTPException as error:
        raise OSError(f"the storage's answer makes no sense: {type(error).__name__}") from None
    return response
