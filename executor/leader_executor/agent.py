"""The local cluster's agent: forks an executor for each container, and records how it ended.

It runs detached, so its executors outlive the leader as pods do, and it ends with the last of
them. Requests are JSON lines on standard input, and it answers in JSON lines that a container
has started, failed to, or ended. A container is a folder with the files named below.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import select
import signal
import sys

from leader_executor import attempt, tree, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Each holds a process id, and is locked while that process lives. Unlike a bare id, a lock
# can't be mistaken after a reboot.
EXECUTOR = "executor"
COMMAND = "command"
EXIT = "exit"
LAST_WORDS = "last-words"
# The two marks that a command's processes inherit. The number is high, so no script reuses it.
UID_VARIABLE = "LEADER_CONTAINER_UID"
COMMAND_LOCK = 199


def main() -> None:
    # Loaded once here, rather than in every executor.
    __import__("zipfile")
    __import__("encodings.cp437")
    __import__("leader_executor.spool")
    tree.adopt_orphans()
    Agent().serve()


class Agent:
    def __init__(self) -> None:
        self._children: dict[int, tuple[dict[str, Any], int]] = {}
        self._wake, wake_sink = os.pipe()
        os.set_blocking(wake_sink, False)
        signal.set_wakeup_fd(wake_sink)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        sources = [0, self._wake]
        unread = b""
        while 0 in sources or self._children:
            ready = select.select(sources, [], [])[0]
            if self._wake in ready:
                os.read(self._wake, 4096)
                self._reap()
            if 0 in ready:
                data = os.read(0, 65536)
                if not data:
                    sources.remove(0)
                *requests, unread = (unread + data).split(b"\n")
                for request in requests:
                    self._start(json.loads(request))

    def _start(self, boot: dict[str, Any]) -> None:
        folder = boot["scratch"]
        try:
            lock = os.open(f"{folder}/{EXECUTOR}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            return _answer("started", boot)
        except OSError as error:
            return _answer("failed", boot, str(error))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            pid = os.fork()
            if pid == 0:
                self._become_executor(boot, lock)
        except OSError as error:
            os.close(lock)
            return _answer("failed", boot, str(error))
        # The lock stays open here too: it is freed only once the exit is on record.
        self._children[pid] = (boot, lock)
        try:
            os.write(lock, str(pid).encode())
        except OSError as error:
            tree.send(pid, signal.SIGKILL)
            return _answer("failed", boot, str(error))
        return _answer("started", boot)

    def _become_executor(self, boot: dict[str, Any], lock: int) -> None:
        code = wire.GAVE_UP
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()
            null = os.open(os.devnull, os.O_RDWR)
            for stream in (0, 1, 2):
                os.dup2(null, stream)
            os.closerange(3, lock)
            os.closerange(lock + 1, max([lock, null, *(f for _, f in self._children.values())]) + 1)
            folder = boot["scratch"]
            boot.update(last_words=f"{folder}/{LAST_WORDS}", in_pod=False)
            env = {**os.environb, UID_VARIABLE.encode(): boot["uid"].encode()}
            for name in boot["withheld"]:
                env.pop(name.encode(), None)
            code = attempt.execute(boot, env, lambda: _mark_command(folder))
        except SystemExit as stopped:
            code = int(stopped.code or 0)
        except Exception as error:
            attempt.say_last_words(boot["last_words"], repr(error))
        finally:
            os._exit(code)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._children:
                    self._record_exit(ended[0], os.waitstatus_to_exitcode(ended[1]))

    def _record_exit(self, pid: int, code: int) -> None:
        boot, lock = self._children.pop(pid)
        if code < 0:
            # The executor was killed before it could end its command.
            for orphan in tree.descendants(sparing=frozenset(self._children)):
                tree.send(orphan, signal.SIGKILL)
        with contextlib.suppress(OSError):
            _write(f"{boot['scratch']}/{EXIT}", str(code))
        os.close(lock)
        _answer("ended", boot)


def _mark_command(folder: str) -> None:
    """Lets a leader find and end the command even if its executor and the agent are both killed."""
    opened = os.open(f"{folder}/{COMMAND}", os.O_WRONLY | os.O_CREAT, 0o600)
    lock = os.dup2(opened, COMMAND_LOCK)
    fcntl.flock(lock, fcntl.LOCK_EX)
    os.write(lock, str(os.getpid()).encode())


def _write(path: str, text: str) -> None:
    with open(path + ".new", "w") as file:
        file.write(text)
    os.rename(path + ".new", path)


def _answer(what: str, boot: dict[str, Any], detail: str = "") -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(
            sys.stdout.fileno(), json.dumps([what, boot["container"], detail]).encode() + b"\n"
        )
