"""Reads a command's outputs: the lines of $LEADER_OUTPUTS, and the outputs that it declares."""

from __future__ import annotations

import os
import stat

from leader_executor.files import open_regular

MAX_BYTES = 256 * 1024
MAX_NAME = 200
BOM = b"\xef\xbb\xbf"
# A text of this length is over the limit even without its BOM and its final newline.
READ_BYTES = MAX_BYTES + len(BOM + b"\r\n") + 1
LIMIT = f"the limit of {MAX_BYTES // 1024} KiB"


class BadOutputs(Exception):
    pass


def collect(
    path: str,
    folder: str,
    files: dict[str, str],
    printed: dict[str, bytes],
    defaults: dict[str, str] | None = None,
) -> tuple[dict[str, str], list[str]]:
    """Return the outputs that can be kept, and what is wrong with the others.

    `path` is $LEADER_OUTPUTS. `files` maps outputs to their paths in `folder`, and `printed` maps
    outputs to the standard output. `defaults` are for the outputs that have no file.
    """
    problems = []
    defaults = {
        name: text
        for name, text in (defaults or {}).items()
        if name not in files or not os.path.exists(_path(folder, files[name]))
    }
    files = {name: file for name, file in files.items() if name not in defaults}
    given = {name: text.encode(errors="surrogateescape") for name, text in defaults.items()}
    printed = {**printed, **given}
    try:
        lines = read(path)
    except BadOutputs as error:
        lines = {}
        problems.append(str(error))
    found = {
        name: text for name, text in lines.items() if name not in files and name not in printed
    }
    room = MAX_BYTES - sum(len((name + text).encode()) for name, text in found.items())
    for name in (*files, *printed):
        source = "its value" if name in given else "the standard output"
        source = f"the file {files[name][:150]!r}" if name in files else source
        try:
            data = _read_file(folder, files[name]) if name in files else printed[name]
            found[name] = _value(data, room - len(name.encode()))
            room -= len((name + found[name]).encode())
        except BadOutputs as error:
            problems.append(f"its output {name!r} can't be kept: {source} {error}")
    return found, problems


def _path(folder: str, name: str) -> str:
    return os.path.join(folder, os.fsdecode(name.encode()))  # the locale may not be UTF-8


def _read_file(folder: str, name: str) -> bytes:
    path = _path(folder, name)
    try:
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            kinds = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a named pipe"}
            raise BadOutputs(f"is {kinds.get(stat.S_IFMT(mode), 'a device or a socket')}")
        with open_regular(path) as file:
            return file.read(READ_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        raise BadOutputs("is missing") from None
    except OSError as error:
        raise BadOutputs(f"can't be read: {error.strerror}") from None


def _value(data: bytes, room: int) -> str:
    data = data.removeprefix(BOM)
    data = data.removesuffix(b"\r\n" if data.endswith(b"\r\n") else b"\n")
    if len(data) > room:
        raise BadOutputs(f"takes its outputs over {LIMIT}: use artifacts")
    if b"\0" in data:
        raise BadOutputs("holds a NUL character")
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise BadOutputs("is not UTF-8") from None


def read(path: str) -> dict[str, str]:
    if not os.path.isfile(path) or not os.path.getsize(path):
        return {}
    with open_regular(path) as file:
        return parse(file.read(MAX_BYTES + 1))


def parse(data: bytes) -> dict[str, str]:
    """Parse lines of `name=value`, and blocks that run from `name<<END` to `END`.

    The last value of a name counts. No error quotes the file, since it could hold a secret.
    """
    if len(data) > MAX_BYTES:
        raise BadOutputs(f"its outputs are over {LIMIT}: use artifacts")
    try:
        text = data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise BadOutputs("its outputs are not UTF-8") from None
    if "\0" in text:
        raise BadOutputs("its outputs hold a NUL character")
    outputs = {}
    lines = enumerate((line.removesuffix("\r") for line in text.split("\n")), 1)
    for number, line in lines:
        name, equals, value = line.partition("=")
        if "<<" in name:
            name, _, end = line.partition("<<")
            block = []
            for _, inner in lines:
                if inner == end:
                    break
                block.append(inner)
            else:
                raise BadOutputs(
                    f"the value that begins on line {number} of its outputs has no end"
                )
            equals, value = "=", "\n".join(block)
        if equals and is_name(name):
            outputs[name] = value
        elif line.strip():
            raise BadOutputs(
                f"line {number} of its outputs is not name=value: write a value on one line, "
                "or between name<<END and END"
            )
    return outputs


def is_name(text: str) -> bool:
    return 0 < len(text) <= MAX_NAME and all(each.isalnum() or each in "_-." for each in text)
