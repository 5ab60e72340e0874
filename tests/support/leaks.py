"""Looks for passwords where none may be."""

import contextlib
from pathlib import Path

# How much of a test's password reads the same in a URL.
UNQUOTED = 16


def _holding(paths, passwords):
    wanted = [each[:UNQUOTED].encode() for each in passwords]
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            content = path.read_bytes() if path.is_file() else b""
            if any(each in content for each in wanted):
                found.append(path)
    return found


def in_process_list(*passwords):
    return _holding(Path("/proc").glob("[0-9]*/cmdline"), passwords)


def in_files(folder, *passwords):
    return _holding(folder.rglob("*"), passwords)
