"""The files that a job gets, by their paths in its folder. Those that git ignores are not there."""

import bisect
import functools
import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from leader.definition import bundle, document
from leader.definition.bundle import Entry
from leader.definition.node import Node


class JobFiles:
    def __init__(self, folder: Path, entries: dict[str, Entry], path: str) -> None:
        """`path` is the folder's in its repository."""
        self.folder = folder
        self.names = sorted(entries)
        self._entries = entries
        self._path = path
        self._links = {name for name, entry in entries.items() if entry.link is not None}
        self._digests: dict[str, str] = {}
        self.matching = functools.cache(self._matching)

    def has(self, name: str) -> bool:
        return self._resolved(name) in self._entries

    def below(self, folder: str) -> list[str]:
        """By their paths within `folder`."""
        prefix = "" if (real := self._resolved(folder)) == "." else real + "/"
        end = bisect.bisect_left(self.names, prefix[:-1] + "0") if prefix else None  # after "/"
        return [
            each[len(prefix) :] for each in self.names[bisect.bisect_left(self.names, prefix) : end]
        ]

    def read(self, name: str) -> Node:
        return document.read(self.folder / name, str(Path(self._path, name)))

    def digest(self, names: Iterable[str]) -> str:
        """Of their paths, modes and contents, and of what links among them lead to."""
        total = hashlib.sha256()
        for name in sorted(self._with_targets(names)):
            if name not in self._digests:
                self._digests[name] = bundle.fingerprint(name, self._entries[name])
            total.update(self._digests[name].encode())
        return total.hexdigest()[:32]

    def _matching(self, pattern: str) -> tuple[str, ...]:
        """A file, all below a folder, or all that a pattern and its folders take in."""
        if found := self._at(pattern):
            return tuple(found)
        if not re.search(r"[*?[]", pattern):
            return ()
        matches = glob.iglob(pattern, root_dir=self.folder, recursive=True)
        return tuple(name for match in matches for name in self._at(os.path.normpath(match)))

    def _at(self, path: str) -> list[str]:
        real = self._resolved(path)
        below = [os.path.normpath(f"{real}/{name}") for name in self.below(real)]
        return [real] if real in self._entries else below

    def _with_targets(self, names: Iterable[str]) -> set[str]:
        found, new = set[str](), set(names)
        while new:
            found |= new
            new = {each for link in new & self._links for each in self._at(link)} - found
        return found

    def _resolved(self, path: str) -> str:
        if self._links and any(each in self._links for each in _prefixes(path)):
            return os.path.relpath(os.path.realpath(self.folder / path), self.folder)
        return path


def _prefixes(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
