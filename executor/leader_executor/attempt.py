"""One attempt from boot to exit: get the files, wait for the go, run, report."""

from __future__ import annotations

import contextlib
import os
import signal

from leader_executor import tree, wire, workspace
from leader_executor.command import STOP_SIGNALS, Command
from leader_executor.line import GaveUp, Line
from leader_executor.reporter import Reporter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

TIMED_OUT = 124
OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


def execute(
    boot: dict[str, Any], env: dict[bytes, bytes], on_start: Callable[[], None] = lambda: None
) -> int:
    """Returns the container's exit code: 0 only for a success that the broker has received."""
    for number in STOP_SIGNALS:
        signal.signal(number, _leave)
    try:
        line = Line(boot)
        try:
            folder = _prepare(line, boot)
            go = _await_go(line, boot["uid"])
            workspace.add_files(folder, go["files"])
            os.chdir(folder)
            env = {**env, b"PWD": os.fsencode(folder)}
            env.update((name.encode(), value.encode()) for name, value in go["env"].items())
            return _run(line, boot, go, env, on_start)
        finally:
            line.link.close()
    except (GaveUp, OSError) as error:
        say_last_words(boot["last_words"], str(error))
        return wire.GAVE_UP


def say_last_words(path: str, text: str) -> None:
    words = f"{wire.GAVE_UP_PREFIX}{text}".encode(errors="replace")
    with contextlib.suppress(OSError):
        os.write(2, words + b"\n")
    with contextlib.suppress(OSError), open(path, "wb") as file:
        file.write(words)


def _leave(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)


def _prepare(line: Line, boot: dict[str, Any]) -> str:
    folder = f"{boot['scratch']}/job"
    if boot["bundle"]:
        workspace.unpack(boot["bundle"], folder)
    else:
        bundle = f"{boot['scratch']}/bundle.zip"
        workspace.download(line, bundle, boot["bundle_size"])
        workspace.unpack(bundle, folder)
        os.unlink(bundle)
    return folder


def _await_go(line: Line, uid: str) -> dict[str, Any]:
    """The leader stores a go before it sends it, and gives one an attempt, to one nonce."""
    go, _ = line.ask(wire.REPORTS, "hello", {"kind": "go"}, uid=uid)
    if go["nonce"] != line.nonce:
        raise GaveUp("this attempt has started once already")
    line.link.stop_listening()
    return go


def _run(
    line: Line,
    boot: dict[str, Any],
    go: dict[str, Any],
    env: dict[bytes, bytes],
    on_start: Callable[[], None],
) -> int:
    in_pod = boot["in_pod"]
    kills_before = _oom_kills() if in_pod else 0
    tree.adopt_orphans()
    reporter = Reporter(line)
    command = Command(reporter, grace=boot["grace"], echo=in_pod)
    code = command.run(go["argv"], env, timeout=go["timeout"], on_start=on_start)
    oom = in_pod and _oom_kills() > kills_before
    reporter.finish()
    line.deliver(
        wire.REPORTS,
        "result",
        exit_code=code,
        signal=command.signal,
        interrupted=command.interrupted,
        timed_out=command.timed_out,
        oom=oom,
        log_length=reporter.length,
    )
    if code == 0 and (command.timed_out or command.interrupted or oom):
        return TIMED_OUT if command.timed_out else 128 + (signal.SIGKILL if oom else signal.SIGTERM)
    return code


def _oom_kills() -> int:
    for path in OOM_COUNTERS:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            for row in file:
                if row.startswith(b"oom_kill "):
                    return int(row.split()[1])
    return 0
