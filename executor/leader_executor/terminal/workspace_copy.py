"""Gives a shell a copy of its job's workspace, so that nothing that it writes there reaches the job."""

from __future__ import annotations

import os
import shutil
import stat

from leader_executor.files import make_folders, remove_tree

MAX_BYTES = 256 * 2**20
MAX_FILES = 20_000


def provide(source: str, copy: str, *, is_read_only: bool, room: int) -> tuple[str, str]:
    """Return the folder for $LEADER_WORKSPACE, and a note that says what it is."""
    make_folders(copy)
    if not os.path.isdir(source):
        return copy, "$LEADER_WORKSPACE is empty, since the job has no workspace at present"
    problem = "is too large to copy"
    try:
        if _fits(source, min(room, MAX_BYTES)):
            shutil.copytree(source, copy, symlinks=True, copy_function=_copy, dirs_exist_ok=True)
            return copy, "$LEADER_WORKSPACE is a copy of the job's workspace as it is now"
    except OSError:
        problem = "could not be copied"
        remove_tree(copy)
        make_folders(copy)
    if is_read_only:
        return source, f"$LEADER_WORKSPACE is read-only, since the job's workspace {problem}"
    return copy, f"$LEADER_WORKSPACE is empty, since the job's workspace, {source}, {problem}"


def _fits(folder: str, room: int) -> bool:
    count = 0
    for parent, folders, files in os.walk(folder):
        count += len(folders) + len(files)
        room -= sum(os.lstat(f"{parent}/{name}").st_size for name in files)
        if room < 0 or count > MAX_FILES:
            return False
    return True


def _copy(source: str, target: str) -> None:
    if stat.S_ISREG(os.lstat(source).st_mode):  # a named pipe or a socket has nothing to copy
        shutil.copy2(source, target)
