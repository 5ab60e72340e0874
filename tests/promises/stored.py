"""A store and its storage, as files to check in, and what the commands print of them."""

import base64
import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

from kazoo.client import KazooClient

STORED = Path(__file__).parent / "stored"
VIEWS = (
    "list",
    "status ended",
    "status interrupted",
    "logs ended",
    "logs interrupted first",
    "artifacts ended",
    "artifacts interrupted",
    "schedule list",
    "token list",
    "unit list --all",
)
PIPELINE_VIEWS = ("list", "pipeline show first", "pipeline show second", "token list", "audit")


def views(user, names):
    running = {view: user.start(*view.split(), "--json") for view in names}
    return {view: command.finish().json for view, command in running.items()}


def save(user, folder, names):
    folder.mkdir(parents=True)
    (folder / "printed.json").write_text(json.dumps(views(user, names), indent=1) + "\n")
    shutil.copytree(user.home / "storage", folder / "storage")
    if address := user.env.get("LEADER_ZOOKEEPER"):
        with connected(address) as client:
            nodes = dict(walk(client, "/"))
        (folder / "nodes.json").write_text(json.dumps(nodes, indent=1) + "\n")
    else:
        with contextlib.closing(sqlite3.connect(user.home / "leader.db")) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            lines = ["PRAGMA journal_mode = WAL;", f"PRAGMA user_version = {version};"]
            (folder / "leader.sql").write_text("\n".join([*lines, *database.iterdump(), ""]))


def restore(user, folder):
    """Returns what the commands printed when it was saved."""
    shutil.copytree(folder / "storage", user.home / "storage")
    if address := user.env.get("LEADER_ZOOKEEPER"):
        hosts, _, chroot = address.partition("/")
        with connected(hosts) as client:
            for path, data in json.loads((folder / "nodes.json").read_text()).items():
                client.create(f"/{chroot}{path}", base64.b64decode(data), makepath=True)
    else:
        with contextlib.closing(sqlite3.connect(user.home / "leader.db")) as database:
            database.executescript((folder / "leader.sql").read_text())
    return json.loads((folder / "printed.json").read_text())


@contextlib.contextmanager
def connected(address):
    client = KazooClient(address)
    client.start()
    try:
        yield client
    finally:
        client.stop()
        client.close()


def walk(client, parent):
    for name in sorted(client.get_children(parent)):
        data, stat = client.get(path := f"{parent.rstrip('/')}/{name}")
        if not stat.ephemeralOwner:
            yield path, base64.b64encode(data or b"").decode()
            yield from walk(client, path)


def format_version(user):
    if address := user.env.get("LEADER_ZOOKEEPER"):
        with connected(address) as client:
            return json.loads(client.get("/format")[0])["version"]
    with contextlib.closing(sqlite3.connect(user.home / "leader.db")) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]
