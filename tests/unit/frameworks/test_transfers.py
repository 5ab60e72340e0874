"""The program behind `http` and `s3`, against servers on loopback."""

import contextlib
import http.server
import io
import json
import os
import tarfile
import threading
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from leader_frameworks.transfers import program

RAW = {
    "/short": b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc",
    "/chunks": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\nabc",
    "/nothing": b"",
    "/other": b"SSH-2.0\r\n",
    "/loop": b"HTTP/1.1 302 Found\r\nLocation: /loop\r\n\r\n",
    "/large": b"HTTP/1.1 500 Broken\r\n\r\n" + b"0123456 " * 9000,
    "/bytes": b"HTTP/1.1 200 OK\r\n\r\n\xff\0",
}


class Handler(http.server.BaseHTTPRequestHandler):
    """Answers /STATUS?ADDRESS with that redirect, and any other request with a description of it."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        if path == "/silent":
            self.rfile.read(1)
        elif path in RAW:
            self.wfile.write(RAW[path])
        elif path[1:].isdigit():
            self.wfile.write(
                f"HTTP/1.1 {path[1:]} Go\r\nLocation: {unquote(query)}\r\n\r\n".encode()
            )
        else:
            login = self.headers.get("Authorization", "").encode("latin-1").decode()
            seen = json.dumps([self.command, self.path, login, body.decode()])
            self.wfile.write(f"HTTP/1.1 200 OK\r\n\r\n{seen}".encode())

    do_GET = do_POST = do_DELETE = answer


@pytest.fixture(scope="module")
def sites():
    with contextlib.ExitStack() as stack:
        servers = [http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        for server in map(stack.enter_context, servers):
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
        yield [f"127.0.0.1:{each.server_port}" for each in servers]


@pytest.fixture
def call(sites, tmp_path, monkeypatch):
    def call(path, *words, login=""):
        url = f"http://{login}{sites[0]}{path}".replace("OTHER", f"http://{sites[1]}")
        program.main(["http", "url", url, *words])

    monkeypatch.chdir(tmp_path)
    return call


LOGIN = ("header", "Authorization: ключ\n")
POST = ("method", "post", "body", "text", *LOGIN)


@pytest.mark.parametrize(
    ("path", "words", "seen"),
    [
        ("/a b/é%2F\r\nc?d=é#e", (), ["GET", "/a%20b/%C3%A9%2F%0D%0Ac?d=%C3%A9", "", ""]),
        ("/?a=b", ("query", "c d=e&f=#+"), ["GET", "/?a=b&c%20d=e%26f%3D%23%2B", "", ""]),
        ("/301?/next", LOGIN, ["GET", "/next", "ключ", ""]),
        ("/302?OTHER/next", LOGIN, ["GET", "/next", "", ""]),
        ("/303?/next", POST, ["GET", "/next", "ключ", ""]),
        ("/308?/next", POST, ["POST", "/next", "ключ", "text"]),
        ("/301?/next", ("method", "DELETE"), ["DELETE", "/next", "", ""]),
    ],
)
def test_what_the_last_server_gets(call, capsys, path, words, seen):
    call(path, *words)

    assert json.loads(capsys.readouterr().out) == seen


def test_a_login_in_the_address_is_sent_as_a_header(call, capsys):
    call("/", login="me:p%40ss@")

    assert json.loads(capsys.readouterr().out)[2] == "Basic bWU6cEBzcw=="


def test_a_redirect_whose_status_is_wanted_is_not_followed(call, capsys):
    call("/302?/next", "status", "302")

    assert capsys.readouterr().out == ""


def test_any_bytes_reach_a_file(call):
    call("/bytes", "to", "in/file")

    assert Path("in/file").read_bytes() == b"\xff\0"


@pytest.mark.parametrize(
    ("path", "words", "message"),
    [
        ("/short", (), "the response ended 6 bytes too early"),
        ("/chunks", ("to", "file"), "the response ended too early"),
        ("/nothing", (), "the server closed the connection without an answer"),
        ("/other", (), "the server's answer is not HTTP"),
        ("/loop", (), "it was redirected more than 10 times"),
        (
            "/302?file:///no",
            (),
            "the address that it was redirected to is not like https://HOST/PATH",
        ),
        ("/307?OTHER", POST, "the server redirects to 127.0.0.1, which gets no body"),
        ("/", ("header", "Key: a\r\nMore: b"), "the header Key holds a line break"),
        ("/", ("method", "GET /"), "'GET /' is no method"),
        ("x/", (), "its url is not like https://HOST/PATH"),
        ("/", ("to", "in/../../up"), "`to` must be a path without `..`, not 'in/../../up'"),
        ("/", ("to", "."), "'.' is a folder: name a file in `to`"),
    ],
)
def test_a_failure_names_its_cause(call, path, words, message):
    with pytest.raises(SystemExit) as ended:
        call(path, *words)

    assert ended.value.code == f"http: {message}"


def test_a_silent_server_fails_the_attempt(call, monkeypatch):
    monkeypatch.setattr(program, "SILENCE_SECONDS", 0.1)

    with pytest.raises(SystemExit, match=r"the server sent nothing for 0\.1 seconds"):
        call("/silent")


def test_the_response_of_a_failure_is_cut_between_words(call, capsys):
    with pytest.raises(SystemExit, match="the server answered 500 Broken"):
        call("/large")

    assert capsys.readouterr().out == "0123456 " * 8192 + "\n"


def packed(path, members):
    """Write an archive, in which a text is a link's target and bytes are a file's content."""
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize(
    "members", [{"../up": b""}, {"top/link": ".."}, {"top/link": "../top/x"}, {"link": "beside"}]
)
def test_an_archive_that_leads_out_is_refused_and_leaves_nothing(tmp_path, members):
    with pytest.raises(program.Failure, match="can't be unpacked"):
        program.unpack(packed(tmp_path / "got", members))

    assert os.listdir(tmp_path) == ["got"]


def test_an_archive_of_several_entries_becomes_an_ordinary_folder(tmp_path):
    program.unpack(got := packed(tmp_path / "got", {"a": b"text", "link": "a"}))
    (usual := tmp_path / "usual").mkdir()

    assert (got / "link").read_text() == "text"
    assert got.stat().st_mode == usual.stat().st_mode


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Stands in for a store whose keys may hold anything."""
    objects = {}
    pages = SimpleNamespace(paginate=lambda **_: [{"Contents": [{"Key": k} for k in objects]}])
    client = SimpleNamespace(
        get_paginator=lambda _: pages,
        download_file=lambda _, key, path: Path(path).write_text(objects[key]),
        upload_file=lambda path, _, key: objects.update({key: Path(path).read_text()}),
    )
    monkeypatch.setattr("boto3.client", lambda *_, **__: client)
    monkeypatch.chdir(tmp_path)
    return objects


def test_an_objects_key_stays_within_the_folder(bucket):
    get = ["s3", "get", "s3://bucket/p/", "to", "got"]
    bucket.update({"p//a": "text", "p/../up": ""})
    with pytest.raises(SystemExit, match="leads out of got"):
        program.main(get)
    assert not os.listdir()

    del bucket["p/../up"]
    program.main(get)
    assert Path("got/a").read_text() == "text"


def test_a_file_that_is_put_under_a_prefix_keeps_its_name(bucket):
    Path("rows.csv").write_text("text")
    program.main(["s3", "put", "rows.csv", "to", "s3://bucket/p/"])

    assert bucket == {"p/rows.csv": "text"}


@pytest.mark.parametrize(
    ("source", "address", "message"),
    [(".", "bucket/key", "is not like s3://BUCKET/KEY"), ("no", "s3://b/k", "there is no 'no' to")],
)
def test_an_upload_names_what_is_wrong(bucket, source, address, message):
    with pytest.raises(SystemExit, match=message):
        program.main(["s3", "put", source, "to", address])
