"""Defines what an action's launcher installs, as `sdk/_leader/dependencies.py` reads it."""

import functools
import itertools
import posixpath
import re
import tomllib
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from leader.definition.source.job_files import JobFiles

MAX_FILE_BYTES = 16 * 2**20
# An installer fills in ${NAME}, so a login that is written that way is no secret.
WRITTEN_LOGIN = re.compile(r"://[^/@\s:]*:(?!\$\{\w+\}@)[^/@\s]+@")
MINOR_VERSIONS, PATCH_VERSIONS = range(9, 31), range(41)

Version = tuple[int, int, int]


class BadRequirements(Exception):
    """Reports a mistake in a job's requirements."""


class Wanted(Struct, frozen=True, kw_only=True, omit_defaults=True):
    files: tuple[str, ...] = ()
    """Names requirements files, which the installer reads."""
    lines: tuple[str, ...] = ()
    """Holds requirements, as the lines of such a file."""
    locked: bool = False
    """Is true if `lines` hold all the packages, so that the installer must add none."""
    indexes: tuple[str, ...] = ()
    """Lists the indexes that a lock's packages come from."""
    python: str = ""
    """Holds `requires-python`."""
    pythons: tuple[tuple[Version, Version], ...] = ()
    """Holds the same as ranges with both ends, since the action's Python can't read specifiers."""
    import_root: str = ""
    """Names the folder that has the modules of the job's own project."""
    scripts: dict[str, str] = {}
    """Maps the names of that project's programs to their functions."""


def read_text(files: JobFiles, path: str) -> str:
    if (files.folder / path).stat().st_size > MAX_FILE_BYTES:
        raise BadRequirements(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        text = (files.folder / path).read_text("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise BadRequirements(f"{path} is not UTF-8 text: save it as UTF-8")
    return text


def parse_toml(text: str, shown: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadRequirements(f"{shown} is not valid TOML: {error}") from None


def parse_requirements(listed: Any, shown: str) -> list[Requirement]:
    if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
        raise BadRequirements(f"`dependencies` in {shown} must be a list of texts")
    return [parse_requirement(each, shown) for each in listed]


def parse_requirement(text: str, shown: str) -> Requirement:
    refuse_login(text, shown)
    try:
        return Requirement(text.strip())
    except InvalidRequirement:
        raise BadRequirements(
            f"{text[:80]!r} in {shown} is no requirement: write it like pandas>=2.2"
        ) from None


def refuse_login(text: str, shown: str) -> None:
    # The message doesn't quote the text, because that holds the password.
    if WRITTEN_LOGIN.search(text):
        raise BadRequirements(
            f"{shown} holds a password: write ${{NAME}} in its place, and set NAME under `secrets`"
        )


def local_path(files: JobFiles, folder: str, written: str, shown: str) -> str:
    """Return a path that a file in `folder` names, as an installer in the job's folder takes it."""
    path = posixpath.normpath(posixpath.join(folder, written))
    if path.startswith(("/", "../")) or path == ".." or not files.matching(path):
        raise BadRequirements(f"{shown} names {written!r}, which is not among the job's files")
    return f"./{path}"


def python_fields(specifiers: Iterable[str | None]) -> dict[str, Any]:
    """Return the fields of `Wanted` for the values of `requires-python` that must all hold."""
    python = ",".join(dict.fromkeys(filter(None, specifiers)))
    return {"python": python, "pythons": _ranges(python)} if python else {}


@functools.lru_cache(64)
def _ranges(python: str) -> tuple[tuple[Version, Version], ...]:
    try:
        allowed = SpecifierSet(python)
    except InvalidSpecifier:
        raise BadRequirements(f"requires-python must be like >=3.11, not {python[:80]!r}") from None
    versions = ((3, minor, patch) for minor in MINOR_VERSIONS for patch in PATCH_VERSIONS)
    runs = itertools.groupby(versions, lambda each: ".".join(map(str, each)) in allowed)
    return tuple((min(found := list(run)), max(found)) for fits, run in runs if fits)
