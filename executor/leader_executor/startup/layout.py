"""Puts an action's files where its command expects them, anywhere in the container."""

from __future__ import annotations

import os

from leader_executor import files
from leader_executor.errors import FinalFailure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CHUNK_BYTES = 2**20


def place(layout: dict[str, Any], inputs: str, folder: str) -> None:
    """Carry out `copy`, and write the `files` with absolute paths. This raises `FinalFailure`.

    As with `cp -rT`, a file that is there is replaced, and a folder keeps what else it holds.
    """
    for copy in layout.get("copies", ()):
        name, target = copy["source"], path_from(folder, copy["path"])
        source = path_from(inputs, name)
        if name.startswith("/") or ".." in name.split("/"):
            raise FinalFailure(f"copy: {name[:200]!r} is not below $LEADER_INPUTS")
        if name and os.path.exists(source):
            try:
                _copy_tree(source, target, copy.get("mode"))
            except OSError as error:
                raise _refusal("copy", target, error) from None
        elif not copy.get("optional"):
            raise FinalFailure(f"copy: there is no {name[:200]!r} among the action's inputs")
    for path, text in layout.get("files", {}).items():
        try:
            mode = 0o755 if text.startswith("#!") else 0o644
            data = text.encode(errors="surrogateescape")
            files.write_file(_cleared(path_from(folder, path)), [data], mode)
        except OSError as error:
            raise _refusal("files", path, error) from None


def link_artifacts(layout: dict[str, Any], folder: str, links: str) -> list[str]:
    """Fill the folder `links` with a link for each named artifact, and return the names to keep."""
    files.remove_tree(links)
    os.mkdir(links)
    names = []
    for name, path in layout["artifacts"].items():
        os.symlink(target := path_from(folder, path), path_from(links, name))
        if os.path.exists(target) or name not in layout.get("optional_artifacts", ()):
            names.append(name)
    return names


def expanded(text: str, names: list[str], env: dict[bytes, bytes]) -> str:
    """Put each listed variable that is set in place of its $(NAME).

    Where a $(NAME) has come from an expression's value, the leader has put a NUL after the $.
    """
    first, *pieces = text.split("$(")
    for piece in pieces:
        name, end, rest = piece.partition(")")
        value = env.get(name.encode()) if end and name in names else None
        first += f"$({piece}" if value is None else value.decode(errors="surrogateescape") + rest
    return first.replace("\0", "")


def path_from(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, os.fsdecode(path.encode())))  # in any locale


def _copy_tree(source: str, target: str, mode: int | None) -> None:
    """Copy a file or a folder. A link out of it is followed, so that none leads out of the copy."""
    source = os.path.realpath(source)
    # Each entry ends with the folders that have been entered through links on the way to it.
    pending = [(source, target, [source])]
    while pending:
        source, target, tops = pending.pop()
        if os.path.islink(source):
            real = os.path.realpath(source)
            if _is_within(real, tops[-1]):
                os.symlink(os.path.relpath(real, os.path.dirname(source)), _cleared(target))
            elif any(_is_within(top, real) for top in tops):
                raise FinalFailure(f"copy: {target[:200]!r} is a link to a folder around it")
            elif os.path.exists(real):
                pending.append((real, target, [*tops, real]))
        elif os.path.isdir(source):
            files.make_folders(target)
            pending += [(f"{source}/{n}", f"{target}/{n}", tops) for n in os.listdir(source)]
        else:
            with files.open_regular(source) as file:
                chunks = iter(lambda: file.read(CHUNK_BYTES), b"")
                own = os.stat(source).st_mode & 0o777
                files.write_file(_cleared(target), chunks, own if mode is None else mode)


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _cleared(path: str) -> str:
    files.make_folders(os.path.dirname(path))
    if os.path.islink(path) or os.path.isfile(path):
        os.unlink(path)
    return path


def _refusal(key: str, path: str, error: OSError) -> FinalFailure:
    denied = isinstance(error, PermissionError)
    hint = ": choose another path, or mount an emptyDir there with `pod`" if denied else ""
    return FinalFailure(f"{key}: can't write {path[:200]!r}: {error.strerror or error}{hint}")
