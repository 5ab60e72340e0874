"""Lists the packages of a poetry.lock or a pylock.toml, and defines what all lock formats share."""

import posixpath
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from leader.definition.requirements.wanted import BadRequirements

PYPI = "https://pypi.org/simple"
# Leader doesn't run on Windows, and every start message would carry these hashes.
WINDOWS_WHEEL = re.compile(r"-win(32|_amd64|_arm64)\.whl")
MEMBERSHIP = re.compile(r"""["']([^"']*)["']\s*(not\s+)?in\s+(extras|dependency_groups)""")
TRUE, FALSE = 'python_version >= "0"', 'python_version < "0"'

Table = dict[str, Any]
Locate = Callable[[str], str]
"""Turns a path in a lock into one in the job's folder."""


class Pin(NamedTuple):
    """Holds one locked package. It comes from the index `registry`, unless it has a `location`."""

    name: str
    version: str | None
    marker: str = ""
    hashes: tuple[str, ...] = ()
    registry: str | None = None
    location: str | None = None
    """Holds a URL, or a path that starts with a dot."""

    def line(self) -> str:
        if not self.location:
            text = f"{self.name}=={self.version}"
        elif self.location.startswith("."):
            text = self.location
        else:
            text = f"{self.name} @ {self.location}"
        marker = f" ; {self.marker}" if self.marker else ""
        return text + marker + "".join(f" --hash={each}" for each in self.hashes)


def usable_hashes(files: Iterable[tuple[str, str | None]]) -> tuple[str, ...]:
    """Return the hashes that pip takes, given the names and hashes of a package's files."""
    strong = [(name, each) for name, each in files if each and each.startswith("sha256:")]
    kept = [each for name, each in strong if not WINDOWS_WHEEL.search(name)]
    return tuple(kept or [each for _, each in strong])


def below(address: str, subdirectory: str | None) -> str:
    return f"{address}#subdirectory={subdirectory}" if subdirectory else address


def poetry_pins(lock: Table, locate: Locate) -> list[Pin]:
    version = str(lock["metadata"]["lock-version"])
    # Earlier locks don't say which group or platform a package is for.
    if not re.fullmatch(r"2\.[1-9]\d*", version):
        raise BadRequirements(f"its format {version} can't be used: lock it again with Poetry 2")
    return [
        _poetry_pin(each, locate) for each in lock.get("package", ()) if "main" in each["groups"]
    ]


def _poetry_pin(package: Table, locate: Locate) -> Pin:
    markers, source = package.get("markers", ""), package.get("source", {})
    pin = Pin(
        canonicalize_name(package["name"], validate=True),
        package["version"],
        markers.get("main", "") if isinstance(markers, dict) else markers,
        usable_hashes((each["file"], each["hash"]) for each in package.get("files", ())),
    )
    match source.get("type"):
        case None | "legacy":
            return pin._replace(registry=source.get("url", PYPI))
        case "git":
            address = f"git+{source['url']}@{source['resolved_reference']}"
            return pin._replace(location=below(address, source.get("subdirectory")))
        case "url":
            return pin._replace(location=below(source["url"], source.get("subdirectory")))
        case "directory" | "file":
            return pin._replace(location=locate(source["url"]))
    raise BadRequirements(f"{pin.name} has the unknown source {source['type']!r}")


def pylock_pins(lock: Table, locate: Locate) -> list[Pin]:
    if not str(version := lock["lock-version"]).startswith("1."):
        raise BadRequirements(f"its format {version} is unknown: Leader reads 1")
    groups = {canonicalize_name(each) for each in lock.get("default-groups", ())}

    def decided(test: re.Match[str]) -> str:
        """Decide a test that only a lock's markers may have, and that pip can't read."""
        is_in = test[3] == "dependency_groups" and canonicalize_name(test[1]) in groups
        return TRUE if is_in != bool(test[2]) else FALSE

    return [
        _pylock_pin(each, locate)._replace(marker=MEMBERSHIP.sub(decided, each.get("marker", "")))
        for each in lock.get("packages", ())
        # That is the project itself.
        if posixpath.normpath(each.get("directory", {}).get("path", "/")) != "."
    ]


def _pylock_pin(package: Table, locate: Locate) -> Pin:
    pin = Pin(canonicalize_name(package["name"], validate=True), package.get("version"))
    if vcs := package.get("vcs"):
        address = f"{vcs['type']}+{vcs['url']}@{vcs['commit-id']}"
        return pin._replace(location=below(address, vcs.get("subdirectory")))
    if folder := package.get("directory"):
        path = posixpath.join(folder["path"], folder.get("subdirectory", ""))
        return pin._replace(location=locate(path))
    files = [*package.get("wheels", ()), *filter(None, map(package.get, ("sdist", "archive")))]
    digests = ((each.get("url", ""), each.get("hashes", {}).get("sha256")) for each in files)
    pin = pin._replace(hashes=usable_hashes((url, f"sha256:{d}") for url, d in digests if d))
    if "index" in package or len(files) > 1:
        return pin._replace(version=package["version"], registry=package.get("index", PYPI))
    if "url" in files[0]:
        return pin._replace(location=below(files[0]["url"], files[0].get("subdirectory")))
    return pin._replace(location=locate(files[0]["path"]))
