"""One local container, as its folder shows it."""

import contextlib
import fcntl
import os
import secrets
import shutil
import signal
import stat
from pathlib import Path

from leader.core.facts import Condition, Status
from leader_executor import agent, tree, wire

UID = "uid"


class Container:
    def __init__(self, folder: Path, node: str) -> None:
        self.folder = folder
        self._node = node

    def make(self) -> str:
        """Returns the UID, whether the container is new or not."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (uid := self.uid()):
            uid = secrets.token_hex(8)
            (self.folder / UID).write_text(uid)
        return uid

    def uid(self) -> str | None:
        return self._read(UID) or None

    def status(self) -> Status:
        if self._holder(agent.EXECUTOR) is not None:
            return Status(Condition.RUNNING, node=self._node)
        recorded = self._read(agent.EXIT)
        code = int(recorded) if recorded else None
        if code is None or code < 0:
            self.kill_command()
            cause = f"was killed by signal {-code}" if code else "has vanished"
            return Status(Condition.LOST, f"its executor {cause}", self._node)
        words = self._read(agent.LAST_WORDS).removeprefix(wire.GAVE_UP_PREFIX)
        return Status(Condition.EXITED, words, self._node, code, gave_up=bool(words))

    def signal(self, number: int) -> bool:
        """Returns whether the executor got it."""
        if pid := self._holder(agent.EXECUTOR):
            tree.send(pid, number)
        return bool(pid)

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if self.folder.exists():
            # The command has left folders that are read-only, as Go's module cache is.
            for parent, folders, _ in os.walk(self.folder):
                for path in (Path(parent, name) for name in folders):
                    with contextlib.suppress(OSError):
                        if not path.is_symlink():
                            path.chmod(stat.S_IRWXU)
            shutil.rmtree(self.folder, ignore_errors=True)

    def kill_command(self) -> None:
        if group := self._holder(agent.COMMAND):
            tree.send(-group, signal.SIGKILL)

    def _holder(self, name: str) -> int | None:
        """The process id in a locked file, 0 if it isn't written yet, None if there is no lock."""
        try:
            with (self.folder / name).open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return int(file.read() or 0)
        except (FileNotFoundError, NotADirectoryError):
            pass
        return None

    def _read(self, name: str) -> str:
        try:
            return (self.folder / name).read_text(errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            return ""
