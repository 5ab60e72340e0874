"""Makes the request of an `http` or `s3` action. It runs in the action, on Python 3.9 or later."""

from __future__ import annotations

import http.client
import os
import shutil
import sys
import tarfile
import tempfile
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

# A server that sends nothing for this long has failed.
SILENCE_SECONDS = 300


class Failure(Exception):
    pass


def request(given: dict[str, str]) -> None:
    url, body = given["url"], given.get("body")
    if not url.startswith(("http://", "https://")):
        raise Failure("its url is neither http nor https")
    data = None if body is None else os.fsencode(body)
    message = urllib.request.Request(url, data, method=given.get("method", "GET").upper())
    for key, value in given.items():
        if key.startswith("header:"):
            # A redirect may lead to another host, which must not get a login.
            message.add_unredirected_header(key.removeprefix("header:"), value)
    try:
        response = urllib.request.urlopen(message, timeout=SILENCE_SECONDS)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        wanted = given["status"].split(",") if "status" in given else map(str, range(200, 300))
        is_success = str(response.status) in wanted
        if is_success and "to" in given:
            with _new_file(Path(given["to"])).open("wb") as file:
                shutil.copyfileobj(response, file)
        else:
            shutil.copyfileobj(response, sys.stdout.buffer)
            sys.stdout.flush()
        if not is_success:
            raise Failure(f"the server answered {response.status} {response.reason}")
        if missing := getattr(response, "length", 0):
            raise Failure(f"the response ended {missing} bytes too early")


def s3(given: dict[str, str]) -> None:
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise Failure("it needs boto3: add `requirements: [boto3]`") from None
    client = boto3.client("s3", endpoint_url=given.get("endpoint"), region_name=given.get("region"))
    bucket, _, key = given.get("get", given["to"]).removeprefix("s3://").partition("/")
    try:
        if "get" in given:
            _download(client, bucket, key, Path(given["to"]))
        else:
            _upload(client, bucket, key, Path(given["put"]), pack="pack" in given)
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
    for each in (each for each in keys if not each.endswith("/")):
        if ".." in (parts := each.removeprefix(prefix).split("/")):
            raise Failure(f"the key {each!r} leads out of {target}")
        client.download_file(bucket, each, str(_new_file(target.joinpath(*parts))))


def _upload(client: Any, bucket: str, key: str, source: Path, *, pack: bool) -> None:
    if pack:
        with tempfile.NamedTemporaryFile(dir=".") as packed:
            with tarfile.open(packed.name, "w:gz") as archive:
                archive.add(source, source.name)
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
    folder = Path(tempfile.mkdtemp(dir=path.parent))
    with archive:
        if not hasattr(tarfile, "data_filter"):
            raise Failure("this Python can't unpack an archive safely: use 3.12 or later")
        archive.extractall(folder, filter="data")
    path.unlink()
    entries = list(folder.iterdir())
    (entries[0] if len(entries) == 1 else folder).rename(path)


def _new_file(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def main() -> None:
    kind, *words = sys.argv[1:]
    given = {words[at]: words[at + 1] for at in range(0, len(words), 2)}
    try:
        (request if kind == "http" else s3)(given)
        if "unpack" in given and "to" in given:
            unpack(Path(given["to"]))
    except (
        Failure,
        OSError,
        ValueError,
        EOFError,
        tarfile.TarError,
        http.client.HTTPException,
    ) as error:
        sys.exit(f"{kind}: {getattr(error, 'reason', error)}")


if __name__ == "__main__":
    main()
