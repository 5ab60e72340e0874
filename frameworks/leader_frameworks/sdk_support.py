"""Builds what the python and spark frameworks share: the SDK's files and its description."""

import ast
import functools
import json
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leader_frameworks.contract import FILES_FOLDER, Action, FrameworkError

LIBRARY = f"{FILES_FOLDER}/lib"
START = f"./{LIBRARY}/amaterasu/_leader/start.py"
PREPARE = ("python3", START, "prepare")
LAUNCHER = ("python3", START, "environment")
DESCRIPTION = "action.json"
PYTHON_2 = re.compile(
    "Missing parentheses in call to|multiple exception types|leading zeros in decimal"
    "|(Lambda expression|Function) parameters cannot be parenthesized"
)
MAX_CHECKED_BYTES = 2**20


@functools.cache
def sdk_files() -> dict[str, str]:
    root = Path(__file__).with_name("sdk")
    paths = sorted(path for ending in ("py", "scala") for path in root.rglob(f"*.{ending}"))
    return {f"lib/amaterasu/{path.relative_to(root)}": path.read_text("utf-8") for path in paths}


def describe(action: Action, *, datasets: bool = True, **more: Any) -> dict[str, str]:
    config = dict(action.config)
    own = config.get("configuration") or config.get("configurations")
    config["configuration"] = own if isinstance(own, dict) else {}
    described = {
        "file": action.file,
        "config": config,
        "datasets": action.read_environment("datasets") if datasets else {},
    }
    return {DESCRIPTION: json.dumps({**described, **more})}


def dependency_folders(action: Action) -> list[str]:
    return ["deps", f"src/{action.name}", f"src/{action.name}/deps"]


def listed(file: Mapping[str, Any], key: str, shown: str) -> list[Any]:
    if not isinstance(entries := file.get(key) or [], list):
        raise FrameworkError(f"`{key}` in {shown} must be a list")
    return entries


def requirements(action: Action) -> tuple[list[str], list[str]]:
    """Return the arguments for an installer, and the files that they come from."""
    arguments: list[str] = []
    files: list[str] = []
    for folder in () if action.has_requirements else dependency_folders(action):
        named = [f"{folder}/requirements.txt"] if action.has(f"{folder}/requirements.txt") else []
        declared, shown = action.read(f"{folder}/python"), f"{folder}/python.yml"
        for path in map(str, listed(declared, "filePaths", shown)):
            found = next(filter(action.has, (path.removeprefix("./"), f"{folder}/{path}")), None)
            if not found:
                raise FrameworkError(f"{shown} names {path!r}, which the job doesn't have")
            named.append(found)
        for package in listed(declared, "packages", shown) + listed(
            declared, "pythonPackages", shown
        ):
            arguments += _package(package, shown)
        files += named
    wanted = [path for path in dict.fromkeys(files) if _lists_anything(action.folder / path)]
    return [word for path in wanted for word in ("-r", path)] + arguments, files


def refuse_python_2(action: Action) -> None:
    """Raise `FrameworkError` for a Python 2 script.

    Other syntax errors are left to the action's Python, which may be newer than this one.
    """
    if (
        action.file
        and action.has(action.file)
        and (line := _python_2_line(action.folder / action.file))
    ):
        raise FrameworkError(
            f"{action.file}:{line} is Python 2, and Leader runs only Python 3: convert it, as with 2to3"
        )


def _package(entry: Any, shown: str) -> list[str]:
    """Return a package's arguments. An `index` that is no URL, such as pypi, means the default."""
    name = entry.get("packageId") if isinstance(entry, dict) else entry
    if not isinstance(name, str) or not name.strip() or name.startswith("-"):
        raise FrameworkError(f"each package in {shown} needs a `packageId`")
    index = str(entry.get("index")) if isinstance(entry, dict) else ""
    return [f"--extra-index-url={index}", name] if "://" in index else [name]


def _lists_anything(path: Path) -> bool:
    lines = path.read_bytes().decode("utf-8-sig", "replace").splitlines()
    return any(line.partition("#")[0].strip() for line in lines)


def _python_2_line(path: Path) -> int | None:
    found = path.stat()
    return _parse(path, found.st_mtime_ns) if found.st_size < MAX_CHECKED_BYTES else None


@functools.lru_cache(256)
def _parse(path: Path, _written: int) -> int | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(path.read_bytes())
    except SyntaxError as error:
        return (
            error.lineno
            if PYTHON_2.match(error.msg) or re.match(r"\s*raise [\w.]+,", error.text or "")
            else None
        )
    except (ValueError, RecursionError, MemoryError):
        pass
    return None
