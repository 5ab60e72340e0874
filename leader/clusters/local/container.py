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
            cause = f"was killed by signal {-code}" if code else "has vanished"
            condition = Condition.LEAVING if self.kill_command() else Condition.LOST
            return Status(condition, f"its executor {cause}", self._node)
        words = self._read(agent.LAST_WORDS).removeprefix(wire.GAVE_UP_PREFIX)
        return Status(Condition.EXITED, words, self._node, code, gave_up=bool(words))

    def signal(self, number: int) -> bool:
        """Returns whether the executor got it."""
        if pid := self._holder(agent.EXECUTOR):
            tree.send(pid, number)
        return bool(pid)

    def delete(self) -> None:
        """The UID goes last: by it a later leader knows what this one left half deleted."""
        with contextlib.suppress(OSError):
            for path in list(self.folder.iterdir()):
                if path.name != UID:
                    _remove(path)
        _remove(self.folder)

    def kill_command(self) -> bool:
        """For a command whose executor is dead. Returns whether any of it was still there."""
        group, strays = self._holder(agent.COMMAND), self._marked_processes()
        for pid in [-group, *strays] if group else strays:
            tree.send(pid, signal.SIGKILL)
        return group is not None or bool(strays)

    def _marked_processes(self) -> list[int]:
        """Those that have inherited the container's variable or the command's lock. Needs /proc."""
        variable = f"{agent.UID_VARIABLE}={self.uid()}\0".encode()
        lock = os.path.realpath(self.folder / agent.COMMAND)
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                marked = variable in (process / "environ").read_bytes()
                if marked or os.readlink(process / f"fd/{agent.COMMAND_LOCK}") == lock:
                    found.append(int(process.name))
        return found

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


def _remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        with contextlib.suppress(OSError):
            path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # The command has left folders that are read-only, as Go's module cache is.
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent), *(Path(parent, name) for name in folders)):
                with contextlib.suppress(OSError):
                    if not folder.is_symlink():
                        folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)
