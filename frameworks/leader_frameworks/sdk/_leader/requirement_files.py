"""Finds what requirements files refer to. The installer still reads the files for itself."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from .action import FILES, Failure

OPTION = re.compile(r"(-[rcef]|--(?:requirement|constraint|editable|find-links)\b)[\s=]*(.*)")
INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "--no-index", "--trusted-host")
VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
ARCHIVES = (".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz")
# A build leaves these in a project's folder, and they don't change what the next one makes.
BUILD_OUTPUT = re.compile(r"(^|/)(\.git|__pycache__|[^/]+\.egg-info|build/(lib|temp|bdist)[^/]*)$")


class Requirements:
    """Collects the lines of requirements files, and the local paths that they name."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.editables: list[str] = []
        self.index_options: list[str] = []
        self._paths: list[Path] = []
        self._read: set[str] = set()

    def add_file(self, path: Path) -> None:
        """Add a file and those that it includes. One that is missing is left to the installer."""
        if not os.path.isfile(path) or os.path.realpath(path) in self._read:
            return
        self._read.add(os.path.realpath(path))
        for line in _lines(path):
            self.add_line(line, path.parent)

    def add_line(self, line: str, beside: Path) -> None:
        """Add one line of a file that is in the folder `beside`."""
        line = VARIABLE.sub(lambda found: os.environ.get(found[1]) or found[0], line)
        self.lines.append(line)
        if not (option := OPTION.fullmatch(line)):
            if line.startswith(INDEX_OPTIONS):
                self.index_options.append(line)
            elif not line.startswith("-"):
                self._add_project(line)
            return
        letter, value = option[1].lstrip("-")[0], option[2].strip("'\"")
        if letter == "e":
            self.editables.append(option[2])
            self._paths.append(as_path(location_of(value)))
        elif letter != "f":
            self.add_file(beside / as_path(value))
        else:
            self._add_find_links(value, beside)

    def local_files(self) -> Iterator[Path]:
        """Yield each file of the wheels and projects that are named by path."""
        pending, seen = list(self._paths), {os.path.realpath(FILES)}
        while pending:
            path = pending.pop()
            if os.path.isfile(path):
                yield path
            elif os.path.isdir(path) and os.path.realpath(path) not in seen:
                seen.add(os.path.realpath(path))
                pending += sorted(p for p in path.iterdir() if not BUILD_OUTPUT.search(str(p)))

    def _add_find_links(self, location: str, beside: Path) -> None:
        found = [p for p in (beside / as_path(location), as_path(location)) if os.path.exists(p)]
        address = found[0].absolute().as_uri() if found else location
        self.index_options.append(f"--find-links {address}")
        # A folder of wheels outside the job is like an index, and may be as large.
        if not as_path(location).is_absolute():
            self._paths += found[:1]

    def _add_project(self, requirement: str) -> None:
        if is_location(requirement):
            self._paths.append(as_path(location_of(requirement)))


def as_path(location: str) -> Path:
    """Return the path that a path or a `file:` URL stands for."""
    if location.startswith("file:"):
        return Path(unquote(re.sub("^file:(//(localhost)?)?", "", location)))
    return Path(os.path.expanduser(location))


def is_location(requirement: str) -> bool:
    """Tell whether a requirement gives a path or a URL, and not just a name."""
    location = location_of(requirement)
    return "/" in location or location.startswith((".", "file:")) or location.endswith(ARCHIVES)


def location_of(requirement: str) -> str:
    """Return a requirement without the name before its `@`, its extras, markers and options."""
    location = re.sub(r"^[\w.-]+\s*(\[.*?\])?\s*@\s*", "", requirement)
    return re.split(r";|\s--|#\w+=|\[", location)[0].strip()


def _lines(path: Path) -> Iterator[str]:
    try:
        text = path.read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise Failure(f"can't read {path}: {error.strerror}") from None
    if "\0" in text:
        raise Failure(f"{path} is not UTF-8 text: save it as UTF-8")
    return lines_in(text)


def lines_in(text: str) -> Iterator[str]:
    text = re.sub(r"(^|[ \t])#.*", "", text, flags=re.MULTILINE).replace("\\\n", "")
    return filter(None, map(str.strip, text.splitlines()))
