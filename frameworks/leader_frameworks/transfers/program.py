"""Makes the request of an `http` or `s3` action. It runs in the action, on Python 3.9 or later."""

from __future__ import annotations

import base64
import http.client
import os
import re
import shutil
import socket
import string
import sys
import tarfile
import tempfile
import urllib.error
import urllib.request
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit

# A server that sends nothing for this long has failed.
SILENCE_SECONDS = 300
MAX_REDIRECTS = 10
REDIRECTS = (301, 302, 303, 307, 308)
# The log gets this much of a response that means failure.
MAX_ERROR_BYTES = 64 * 1024
CHUNK_BYTES = 64 * 1024
WORD_BYTES = f"{string.ascii_letters}{string.digits}+/=_.%-".encode()


class Failure(Exception):
    """Ends the action with a message. That quotes no address or header, which may hold a secret."""


class Given(dict[str, str]):
    """Maps each key of the program's arguments to its last value."""

    def __init__(self, words: list[str]) -> None:
        self._pairs = [(words[at], words[at + 1]) for at in range(0, len(words), 2)]
        super().__init__(self._pairs)

    def entries(self, name: str, separator: str) -> list[list[str]]:
        """Return the name and the value of each entry of a key that may be repeated."""
        return [value.split(separator, 1) for key, value in self._pairs if key == name]


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Leaves redirects to `_respond`, since urllib would follow one to ftp, and no POST's 307."""

    def http_error_302(self, *_: Any, **__: Any) -> None:
        return None

    http_error_301 = http_error_303 = http_error_307 = http_error_308 = http_error_302


def request(given: Given) -> None:
    target = _path(given, "to") if "to" in given else None
    wanted = [*map(int, given["status"].split(","))] if "status" in given else [*range(200, 300)]
    with _respond(given, wanted) as response:
        if response.status not in wanted:
            _show(response)
            raise Failure(f"the server answered {response.status} {response.reason}".strip())
        try:
            if target:
                with _new_file(target).open("wb") as file:
                    shutil.copyfileobj(response, file)
            else:
                while chunk := response.read1(CHUNK_BYTES):
                    sys.stdout.buffer.write(chunk)
                    sys.stdout.flush()
        except http.client.IncompleteRead:
            raise Failure("the response ended too early") from None
        if missing := getattr(response, "length", 0):
            raise Failure(f"the response ended {missing} bytes too early")


def _respond(given: Given, wanted: list[int]) -> Any:
    """Send the request, follow its redirects, and return the last response."""
    url, headers = _address(os.fsencode(given["url"].strip()), "its url"), _headers(given)
    if url.username is not None:
        login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
        headers.setdefault("Authorization", f"Basic {base64.b64encode(login).decode()}")
    query = (
        "=".join(quote(os.fsencode(each), safe="") for each in entry)
        for entry in given.entries("query", "=")
    )
    url = url._replace(query="&".join(filter(None, [url.query, *query])))
    method = given.get("method", "GET").upper()
    if not re.fullmatch(r"[A-Z_-]+", method):
        raise Failure(f"{method[:80]!r} is no method")
    body = os.fsencode(given["body"]) if "body" in given else None
    for _ in range(MAX_REDIRECTS + 1):
        response = _send(url, method, headers, body)
        status, location = response.status, response.headers.get("Location")
        if status not in REDIRECTS or status in wanted or not location:
            return response
        response.close()
        joined = urljoin(_without_login(url), location).encode("latin-1")
        before, url = url, _address(joined, "the address that it was redirected to")
        if (status == 303 and method not in ("GET", "HEAD")) or (status < 303 and method == "POST"):
            _say(f"the server answered the {method} with {status}, so a GET follows")
            method, body = "GET", None
            headers = {k: v for k, v in headers.items() if not k.startswith("Content-")}
        if not _is_same_site(before, url):
            if body is not None:
                raise Failure(f"the server redirects to {url.hostname}, which gets no body")
            headers = {}
    raise Failure(f"it was redirected more than {MAX_REDIRECTS} times")


def _address(written: bytes, name: str) -> SplitResult:
    """Split an address, and encode what can't be sent as it is, such as a space."""
    try:
        text = written.decode(errors="surrogateescape")
        # `urlsplit` would drop a tab or a line break.
        url = urlsplit(re.sub(r"[\0- \x7f]", lambda found: f"%{ord(found[0]):02X}", text))
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise Failure(f"{name} is not like https://HOST/PATH")
    path, query = (
        quote(each, safe=string.punctuation, errors="surrogateescape")
        for each in (url.path, url.query)
    )
    return url._replace(path=path, query=query, fragment="")


def _without_login(url: SplitResult) -> str:
    return url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()


def _is_same_site(before: SplitResult, after: SplitResult) -> bool:
    """Tell whether a redirect stays with one server, counting a change from http to https."""
    ports = [url.port or (443 if url.scheme == "https" else 80) for url in (before, after)]
    is_same = before.scheme == after.scheme and ports[0] == ports[1]
    is_upgrade = after.scheme == "https" and ports == [80, 443]
    return before.hostname == after.hostname and (is_same or is_upgrade)


def _headers(given: Given) -> dict[str, str]:
    headers = {}
    for name, value in given.entries("header", ":"):
        # A secret that was made from a file often ends in a line break.
        data = os.fsencode(value).strip()
        if b"\r" in data or b"\n" in data:
            raise Failure(f"the header {name} holds a line break")
        headers[name.title()] = data.decode("latin-1")
    return headers


def _send(url: SplitResult, method: str, headers: dict[str, str], body: bytes | None) -> Any:
    message = urllib.request.Request(_without_login(url), body, headers, method=method)
    try:
        return urllib.request.build_opener(_NoRedirects).open(message, timeout=SILENCE_SECONDS)
    except urllib.error.HTTPError as error:
        return error
    except urllib.error.URLError as error:
        cause = getattr(error.reason, "strerror", None) or error.reason
        raise Failure(f"can't reach {url.netloc.rpartition('@')[2]}: {cause}") from None
    except http.client.RemoteDisconnected:
        raise Failure("the server closed the connection without an answer") from None
    except http.client.BadStatusLine:
        raise Failure("the server's answer is not HTTP") from None


def _show(response: Any) -> None:
    """Write the start of a response that means failure."""
    try:
        data = response.read(MAX_ERROR_BYTES + 1)
    except (OSError, http.client.HTTPException):  # the status says more than this would
        return
    if is_cut := len(data) > MAX_ERROR_BYTES:
        # The log's masks would miss a secret that is cut in two, so the last word goes too.
        data = data.rstrip(WORD_BYTES)
    sys.stdout.buffer.write(data if data[-1:] in (b"", b"\n") else data + b"\n")
    sys.stdout.flush()
    if is_cut:
        _say("the rest of the response is left out")


def _say(text: str) -> None:
    print(f"http: {text}", file=sys.stderr, flush=True)


def s3(given: Given) -> None:
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise Failure("it needs boto3: add `requirements: [boto3]`") from None
    address, path = given.get("get", given["to"]), _path(given, "to" if "get" in given else "put")
    bucket, _, key = address.removeprefix("s3://").partition("/")
    if not address.startswith("s3://") or not bucket:
        raise Failure(f"{address[:200]!r} is not like s3://BUCKET/KEY")
    try:
        endpoint, region = given.get("endpoint") or None, given.get("region") or None
        client = boto3.client("s3", endpoint_url=endpoint, region_name=region)
        if "get" in given:
            _download(client, bucket, key, path)
        else:
            _upload(client, bucket, key, path, pack="pack" in given)
    except (BotoCoreError, ClientError, boto3.exceptions.Boto3Error) as error:
        raise Failure(str(error)) from None


def _download(client: Any, bucket: str, key: str, target: Path) -> None:
    if key and not key.endswith("/"):
        try:
            client.download_file(bucket, key, str(_new_file(target)))
            return
        except client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] != "404":
                raise
    prefix = f"{key.rstrip('/')}/" if key else ""
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    if not (keys := [each["Key"] for page in pages for each in page.get("Contents", ())]):
        raise Failure(f"there is no s3://{bucket}/{key}")
    if astray := [each for each in keys if ".." in each.removeprefix(prefix).split("/")]:
        raise Failure(f"the key {astray[0]!r} leads out of {target}")
    target.mkdir(parents=True, exist_ok=True)
    for each in (each for each in keys if not each.endswith("/")):
        parts = each.removeprefix(prefix).split("/")
        client.download_file(bucket, each, str(_new_file(target.joinpath(*parts))))


def _upload(client: Any, bucket: str, key: str, source: Path, *, pack: bool) -> None:
    if not source.exists():
        raise Failure(f"there is no {str(source)!r} to upload")
    name = source.name or source.resolve().name
    if key[-1:] in ("", "/") and (pack or not source.is_dir()):
        key += f"{name}.tar.gz" if pack else name
    if pack:
        # This file is in the action's folder, which has room and can be written.
        with tempfile.NamedTemporaryFile(dir=Path(__file__).parent) as packed:
            with tarfile.open(packed.name, "w:gz") as archive:
                archive.add(source, name)
            client.upload_file(packed.name, bucket, key)
    elif source.is_dir():
        for file in sorted(filter(Path.is_file, source.rglob("*"))):
            name = f"{key.rstrip('/')}/{file.relative_to(source)}".lstrip("/")
            client.upload_file(str(file), bucket, name)
    else:
        client.upload_file(str(source), bucket, key)


def unpack(path: Path) -> None:
    """Replace a .tar.gz with what it holds. If that is one file or folder, it takes the path itself."""
    try:
        archive = tarfile.open(path, "r:gz")  # noqa: SIM115
    except (tarfile.ReadError, IsADirectoryError):
        return
    with archive, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        if not hasattr(tarfile, "data_filter"):
            raise Failure("this Python can't unpack an archive safely: use 3.12 or later")
        (folder := Path(scratch).resolve() / "all").mkdir()
        try:
            archive.extractall(folder, filter="data")
        except (tarfile.TarError, EOFError, zlib.error, KeyError) as error:
            raise Failure(f"{path} can't be unpacked: {error}") from None
        entries = list(folder.iterdir())
        top = entries[0] if len(entries) == 1 else folder
        # The filter has kept links within `folder`, which may be one level more than is kept.
        for link in filter(Path.is_symlink, [top, *top.rglob("*")]):
            way = os.path.normpath(link.relative_to(top).parent / os.readlink(link))
            is_within = Path(os.path.realpath(link)).is_relative_to(top)
            if link == top or way.split("/")[0] == ".." or not is_within:
                name = str(link.relative_to(folder))
                raise Failure(f"{path} can't be unpacked: the link {name!r} leads out of it")
        path.unlink()
        top.rename(path)


def _path(given: Given, key: str) -> Path:
    """Return a path on this side, which an expression may have given."""
    if not given[key] or ".." in given[key].split("/"):
        raise Failure(f"`{key}` must be a path without `..`, not {given[key][:200]!r}")
    return Path(given[key])


def _new_file(path: Path) -> Path:
    if path.is_dir():
        raise Failure(f"{str(path)!r} is a folder: name a file in `to`")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def main(arguments: list[str]) -> None:
    kind, given = arguments[0], Given(arguments[1:])
    try:
        (request if kind == "http" else s3)(given)
        if "unpack" in given:
            unpack(Path(given["to"]))
    except socket.timeout:
        sys.exit(f"{kind}: the server sent nothing for {SILENCE_SECONDS} seconds")
    except (Failure, OSError, ValueError, EOFError, zlib.error, http.client.HTTPException) as error:
        sys.exit(f"{kind}: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
