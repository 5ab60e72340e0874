"""Works out what each action installs, and keeps one description for each distinct answer."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import msgspec

from leader.definition.parsing.diagnostics import suggest
from leader.definition.requirements import projects, wanted
from leader.definition.requirements.wanted import BadRequirements, Wanted
from leader.definition.source.job_files import JobFiles
from leader_frameworks.sdk._leader import requirement_files
from leader_frameworks.sdk._leader.action import WANTED

MAX_DESCRIPTION_BYTES = 2**20
FILE_ENDINGS = (".txt", ".in", ".toml", ".lock")


class Resolved(NamedTuple):
    name: str = ""
    """Names the shared files that describe the install, and is empty if there is nothing to install."""
    locked: bool = False


class Resolver:
    def __init__(self, shared_files: dict[str, dict[str, str]]) -> None:
        """Set up a resolver, which adds the descriptions to `shared_files`."""
        self._shared_files = shared_files
        self._known: dict[object, Resolved | None] = {}

    def of_key(
        self,
        files: JobFiles,
        value: str | tuple[str, ...],
        written: Collection[str],
        notify: Callable[[str], None],
    ) -> Resolved:
        """Resolve `requirements`. `written` holds the paths of the action's `files`."""
        key = (files, value, value in written)
        if not (found := self._known.get(key)):
            if isinstance(value, str):
                described = _of_file(files, value, value in written, notify)
            else:
                described = Wanted(lines=tuple(map(_checked_line, value)))
            found = self._known[key] = self._add(files, described) if value else Resolved()
        return found

    def of_script(self, files: JobFiles, path: str) -> Resolved | None:
        """Resolve a Python file's inline metadata, if it has any."""
        if (key := (files, path)) not in self._known:
            found = projects.of_script(files, path)
            self._known[key] = None if found is None else self._add(files, found)
        return self._known[key]

    def _add(self, files: JobFiles, found: Wanted) -> Resolved:
        description = msgspec.json.encode(found)
        if len(description) > MAX_DESCRIPTION_BYTES:
            raise BadRequirements(
                f"its packages and their hashes are over the limit of {MAX_DESCRIPTION_BYTES // 2**20} "
                "MiB: export them to a requirements file, and name that"
            )
        read = files.digest(_files_read(files, found))
        name = f"requirements/{hashlib.sha256(description + read.encode()).hexdigest()[:32]}"
        self._shared_files[name] = {WANTED: description.decode()}
        return Resolved(name, found.locked)


def _of_file(files: JobFiles, path: str, is_written: bool, notify: Callable[[str], None]) -> Wanted:
    name = posixpath.basename(path)
    is_project = name == projects.PROJECT or projects.LOCK_NAME.fullmatch(name)
    if not is_project and name.lower().endswith((".toml", ".lock", ".yml", ".yaml", ".py", ".cfg")):
        is_text = name.startswith("requirements") and name.endswith(".lock")
        if not is_text:
            raise BadRequirements(
                f"{path} can't be read: name a requirements file, a pyproject.toml, or one of "
                f"{', '.join(projects.LOCKS)}"
            )
    if is_written and is_project:
        raise BadRequirements(f"{path} is read when the job is loaded, so `files` can't write it")
    if not is_written and not files.has(path):
        hint = ": git ignores it" if (files.folder / path).is_file() else suggest(path, files.names)
        if not hint and not path.endswith(FILE_ENDINGS):
            hint = f": packages go in a list, as in [{path}]"
        raise BadRequirements(f"the job has no file {path!r}{hint}")
    return projects.of_project(files, path, notify) if is_project else Wanted(files=(path,))


def _checked_line(line: str) -> str:
    wanted.refuse_login(line, "the list")
    if line.endswith(FILE_ENDINGS) and not line.startswith("-"):
        raise BadRequirements(f"{line!r} looks like a file: name it with no list around it")
    if not line.startswith("-") and not requirement_files.is_location(line) and "${" not in line:
        wanted.parse_requirement(re.split(r"\s--", line)[0], "the list")
    return line


def _files_read(files: JobFiles, found: Wanted) -> set[str]:
    """Return the job's files that decide an install: those that are included, and local packages."""
    read: set[str] = set()
    pending: list[tuple[str, Iterable[str]]] = [("", found.lines)]
    pending += [("", [f"-r {path}" for path in found.files])]
    while pending:
        beside, lines = pending.pop()
        for line in lines:
            option = requirement_files.OPTION.fullmatch(line)
            letter, value = (option[1].lstrip("-")[0], option[2]) if option else ("", line)
            named = requirement_files.location_of(value.strip("'\"")).removeprefix("file:")
            path = posixpath.normpath(
                posixpath.join(beside if letter != "e" and letter else "", named)
            )
            if letter in ("r", "c"):
                if files.has(path) and path not in read:
                    text = wanted.read_text(files, path)
                    pending.append((posixpath.dirname(path), requirement_files.lines_in(text)))
                    read.add(path)
            elif (letter or requirement_files.is_location(line)) and "://" not in value:
                read.update(files.matching(path))
    return read
