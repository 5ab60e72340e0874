"""Reads a pyproject.toml, or a script's inline metadata, together with its lock file."""

import contextlib
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from msgspec import structs
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from leader.definition.requirements import locks, uv_lock, wanted
from leader.definition.requirements.locks import PYPI, Pin, Table
from leader.definition.requirements.wanted import BadRequirements, Wanted
from leader.definition.source.job_files import JobFiles

PROJECT = "pyproject.toml"
LOCKS = ("uv.lock", "poetry.lock", "pylock.toml")
FOREIGN_LOCKS = ("pdm.lock", "pixi.lock", "Pipfile.lock")
LOCK_NAME = re.compile(r"uv\.lock|poetry\.lock|pylock(\.[^.]+)?\.toml")
# These settings of uv decide what is installed, and only a lock passes them on to pip.
UV_SETTINGS = (
    "sources", "index", "index-url", "extra-index-url", "find-links", "exclude-newer",
    "constraint-dependencies", "override-dependencies", "workspace",
)  # fmt: skip
# The specification of inline script metadata gives this pattern.
BLOCK = re.compile(r"(?m)^# /// script[ \t]*$\s((?:^#(?:| .*)$\s)+)^# ///[ \t]*$")
OPENING = re.compile(r"(?m)^# /// script[ \t]*$")
ENTRY_POINT = re.compile(r"\s*([\w.]+)\s*:\s*([\w.]+)\s*(\[.*\])?\s*")


def of_project(files: JobFiles, path: str, notify: Callable[[str], None]) -> Wanted:
    """Read a project, where `path` is its pyproject.toml or its lock file."""
    folder, name = posixpath.split(path)
    shown = path if name == PROJECT else posixpath.join(folder, PROJECT)
    document = _read(files, shown) if files.has(shown) else {}
    with _about(shown):
        lock = _find_lock(files, folder, notify) if name == PROJECT else path
        project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
        if not lock and (not project or poetry.get("dependencies") or poetry.get("source")):
            raise BadRequirements(
                f"{shown} has no lock file, and needs one unless [project] lists all its packages"
            )
        if not lock and "dependencies" in project.get("dynamic", ()):
            raise BadRequirements(f"{shown} has dynamic `dependencies`: add a lock file")
        names = [each for each, how in poetry.get("dependencies", {}).items() if _is_plain(how)]
        named = [Requirement(each) for each in names if each != "python"]
        found = _of_table(files, document, project, shown, lock, named, folder=folder)
        return structs.replace(found, **_own_code(files, document, folder))


def of_script(files: JobFiles, path: str) -> Wanted | None:
    """Read a Python file's inline metadata, if it has any."""
    with (files.folder / path).open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(wanted.MAX_FILE_BYTES)
    if not (opening := OPENING.search(text)):
        return None
    shown = f"the inline metadata of {path}"
    if not (block := BLOCK.match(text, opening.start())):
        raise BadRequirements(
            f"{shown} doesn't end: begin each of its lines with `# `, and end it with `# ///`"
        )
    if BLOCK.search(text, block.end()):
        raise BadRequirements(f"{path} has inline metadata twice: keep one")
    table = wanted.parse_toml("\n".join(line[2:] for line in block[1].split("\n")), shown)
    lock = f"{path}.lock" if files.has(f"{path}.lock") else None
    with _about(shown):
        return _of_table(files, table, table, shown, lock, [], folder=None)


def _of_table(
    files: JobFiles,
    document: Table,
    table: Table,
    shown: str,
    lock_path: str | None,
    named: list[Requirement],
    *,
    folder: str | None,
) -> Wanted:
    """Read the `table` with `dependencies`. `folder` is a project's, and is None for a script."""
    listed = wanted.parse_requirements(table.get("dependencies", []), shown)
    python = table.get("requires-python")
    if not lock_path:
        settings = document.get("tool", {}).get("uv", {})
        if setting := next((each for each in UV_SETTINGS if each in settings), None):
            raise BadRequirements(
                f"{shown} sets tool.uv.{setting}, which only a lock file passes on: run `uv lock`"
                + (" --script" if folder is None else "")
            )
        return Wanted(lines=tuple(map(str, listed)), **wanted.python_fields([python]))
    lock = _read(files, lock_path)
    with _about(lock_path, prefix=f"{lock_path}: "):
        is_declared = "dependencies" in table
        pins = _pins(files, lock_path, lock, folder, listed if is_declared else None, named)
        lines = tuple(pin.line() for pin in pins)
        # The public index comes first, since the first one is the installer's main index.
        indexes = sorted(
            {pin.registry for pin in pins if pin.registry}, key=lambda i: (i != PYPI, i)
        )
        wanted.refuse_login(" ".join((*lines, *indexes)), "it")
        pythons = wanted.python_fields([python, lock.get("requires-python")])
    return Wanted(lines=lines, locked=True, indexes=tuple(indexes), **pythons)


def _pins(
    files: JobFiles,
    path: str,
    lock: Table,
    folder: str | None,
    listed: list[Requirement] | None,
    named: list[Requirement],
) -> list[Pin]:
    """Return a lock's packages, or refuse a lock that is older than the requirements."""
    beside, name = posixpath.split(path)

    def locate(written: str) -> str:
        return wanted.local_path(files, beside, written, "it")

    if folder is None or name == "uv.lock":
        project = None
        if folder is not None:
            project = uv_lock.project_in(lock, posixpath.relpath(folder or ".", beside or "."))
            if not project:
                raise BadRequirements("it has no project: name the pyproject.toml of a member")
        pins = uv_lock.pins(lock, project, locate)
        outdated = _not_declared(listed or [], uv_lock.declared(lock, project))
    else:
        pins = (locks.poetry_pins if name == "poetry.lock" else locks.pylock_pins)(lock, locate)
        outdated = _not_pinned([*(listed or ()), *named], pins)
    if outdated:
        raise BadRequirements(f"it is out of date, as it wasn't made for {outdated}: lock again")
    return pins


def _not_declared(listed: list[Requirement], declared: list[Table]) -> Requirement | None:
    def is_same(now: Requirement, then: Table) -> bool:
        extras = {canonicalize_name(each) for each in now.extras}
        # A source, such as a path, takes the place of the specifier.
        has_source = not then.keys() <= {"name", "extras", "marker", "specifier", "index"}
        return (
            canonicalize_name(now.name) == then["name"]
            and extras == set(then.get("extras", ()))
            and (has_source or now.specifier == SpecifierSet(then.get("specifier", "")))
        )

    return next((now for now in listed if not any(is_same(now, each) for each in declared)), None)


def _not_pinned(listed: list[Requirement], pins: list[Pin]) -> Requirement | None:
    for each in listed:
        versions = [pin.version for pin in pins if pin.name == canonicalize_name(each.name)]
        fits = any(not v or each.specifier.contains(v, prereleases=True) for v in versions)
        # A lock may be for platforms that need none of a requirement with a marker.
        if not fits and not each.marker:
            return each
    return None


def _is_plain(constraint: Any) -> bool:
    """Tell whether one of Poetry's own dependencies is needed on every platform."""
    return isinstance(constraint, str)


def _find_lock(files: JobFiles, folder: str, notify: Callable[[str], None]) -> str | None:
    beside = [posixpath.join(folder, name) for name in LOCKS]
    found = list(filter(files.has, beside))
    if len(found) > 1:
        raise BadRequirements(f"there are both {found[0]} and {found[1]}: name the one to use")
    if found:
        return found[0]
    for name in files.below(folder or "."):
        if name in FOREIGN_LOCKS or LOCK_NAME.fullmatch(name):
            way = "name it in" if LOCK_NAME.fullmatch(name) else "export a pylock.toml for"
            raise BadRequirements(
                f"{posixpath.join(folder, name)} would be left out: {way} `requirements`"
            )
    for parent in map(str, PurePosixPath(folder).parents):
        path = posixpath.normpath(f"{parent}/uv.lock")
        member = posixpath.relpath(folder, parent)
        if files.has(path) and uv_lock.project_in(_read(files, path), member):
            return path
    for ignored in (each for each in beside if os.path.isfile(files.folder / each)):
        notify(f"git ignores {ignored}, so the packages are not locked")
    return None


def _own_code(files: JobFiles, document: Table, folder: str) -> dict[str, Any]:
    """Return the fields for a packaged project, which runs from the action's files with no build."""
    tools = document.get("tool", {})
    is_package = tools.get("uv", {}).get("package", "build-system" in document)
    if not is_package or not tools.get("poetry", {}).get("package-mode", True):
        return {}
    scripts = {}
    declared = {
        **tools.get("poetry", {}).get("scripts", {}),
        **document.get("project", {}).get("scripts", {}),
    }
    for name, target in declared.items():
        found = ENTRY_POINT.fullmatch(target) if isinstance(target, str) else None
        if found and re.fullmatch(r"\w[\w.+-]*", name):
            scripts[name] = f"{found[1]}:{found[2]}"
    source = posixpath.join(folder, "src")
    # A job's own src/ may hold nothing but the scripts of its actions.
    has_packages = any("/" in name and name.endswith(".py") for name in files.below(source))
    return {"import_root": source if has_packages else folder or ".", "scripts": scripts}


def _read(files: JobFiles, path: str) -> Table:
    return wanted.parse_toml(wanted.read_text(files, path), path)


@contextlib.contextmanager
def _about(shown: str, *, prefix: str = "") -> Iterator[None]:
    """Report a file whose tables lack a key, or hold a value of the wrong type."""
    try:
        yield
    except BadRequirements as error:
        raise BadRequirements(f"{prefix}{error}") from None
    except KeyError as error:
        raise BadRequirements(f"{shown} is damaged: it lacks the key {error}") from None
    except (AttributeError, IndexError, TypeError, ValueError):
        raise BadRequirements(f"{shown} is damaged: a value doesn't fit its format") from None
