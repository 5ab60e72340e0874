"""Lists the packages of a uv.lock that one project or script needs.

The lock is a graph of all that any project, extra, group or platform needs, and its markers are on the
edges. A package's own marker is therefore that of all the paths that lead to it.
"""

from collections import defaultdict, deque
from urllib.parse import parse_qs, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from leader.definition.parsing import deadline
from leader.definition.requirements.locks import Locate, Pin, Table, below, usable_hashes
from leader.definition.requirements.wanted import BadRequirements

MAX_PATHS = 200

Path = frozenset[str]
"""Holds the markers along one path, which must all hold."""


def project_in(lock: Table, folder: str) -> Table | None:
    """Return the entry of the project in `folder`, which is relative to the lock."""
    sources = ({"editable": folder}, {"virtual": folder})
    return next((each for each in lock.get("package", ()) if each.get("source") in sources), None)


def declared(lock: Table, project: Table | None) -> list[Table]:
    """Return the requirements that the project, or else the script, had when it was locked."""
    if project:
        listed = project.get("metadata", {}).get("requires-dist", ())
        return [each for each in listed if "extra ==" not in each.get("marker", "")]
    return list(lock.get("manifest", {}).get("requirements", ()))


def pins(lock: Table, project: Table | None, locate: Locate) -> list[Pin]:
    if lock["version"] != 1:
        raise BadRequirements(f"its format {lock['version']} is unknown: Leader reads 1")
    packages = lock.get("package", [])
    roots = project.get("dependencies", []) if project else _edges_of_script(lock)
    return [
        _pin(packages[number], locate)._replace(marker=_marker(paths))
        for number, paths in sorted(_paths(packages, roots).items())
        if packages[number] is not project and "virtual" not in packages[number]["source"]
    ]


def _edges_of_script(lock: Table) -> list[Table]:
    edges = []
    for wanted in declared(lock, None):
        allowed = SpecifierSet(wanted.get("specifier", ""), prereleases=True)
        for package in lock["package"]:
            if package["name"] == wanted["name"] and package["version"] in allowed:
                # A package has several versions only if each has platforms of its own.
                forks = " or ".join(f"({each})" for each in package.get("resolution-markers", ()))
                marker = _all_of(frozenset(filter(None, (wanted.get("marker"), forks))))
                edges.append({**package, "marker": marker, "extra": wanted.get("extras", ())})
    return edges


def _paths(packages: list[Table], roots: list[Table]) -> dict[int, list[Path]]:
    """Map the position of each package that is needed to the paths that lead to it."""
    by_name = defaultdict(list)
    for number, package in enumerate(packages):
        by_name[package["name"]].append(number)
    found: dict[tuple[int, str], list[Path]] = defaultdict(list)
    pending: deque[tuple[Table, Path]] = deque((edge, frozenset()) for edge in roots)
    while pending:
        deadline.check()
        edge, before = pending.popleft()
        path = before | {edge["marker"]} if edge.get("marker") else before
        # An edge gives a version and a source only where the name is not enough.
        (number,) = (
            n
            for n in by_name[edge["name"]]
            if all(edge[key] == packages[n][key] for key in ("version", "source") if key in edge)
        )
        for extra in ("", *edge.get("extra", ())):
            known = found[number, extra]
            if any(each <= path for each in known):
                continue
            known[:] = [*(each for each in known if not path <= each), path]
            if len(known) > MAX_PATHS:
                raise BadRequirements(
                    f"{edge['name']} is needed under over {MAX_PATHS} conditions: name a "
                    "requirements file from `uv export` instead"
                )
            pending += [(each, path) for each in _edges(packages[number], extra)]
    return {number: paths for (number, extra), paths in found.items() if not extra}


def _edges(package: Table, extra: str) -> list[Table]:
    if extra:
        return list(package.get("optional-dependencies", {}).get(extra, ()))
    return list(package.get("dependencies", ()))


def _marker(paths: list[Path]) -> str:
    options = sorted(map(_all_of, paths))
    return options[0] if len(options) == 1 else " or ".join(f"({each})" for each in options)


def _all_of(path: Path) -> str:
    return min(path) if len(path) == 1 else " and ".join(f"({each})" for each in sorted(path))


def _pin(package: Table, locate: Locate) -> Pin:
    files = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
    hashes = usable_hashes((each.get("url", ""), each.get("hash")) for each in files)
    name = canonicalize_name(package["name"], validate=True)
    pin = Pin(name, package.get("version"), hashes=hashes)
    source = package["source"]
    if "registry" in source:
        if "://" in source["registry"]:
            return pin._replace(registry=source["registry"])
        raise BadRequirements(
            f"{pin.name} comes from the folder {source['registry']!r}, and not from an index: "
            "name its wheel under [tool.uv.sources]"
        )
    if "git" in source:
        url = urlsplit(source["git"])
        address = f"git+{url._replace(query='', fragment='').geturl()}@{url.fragment}"
        (subdirectory,) = parse_qs(url.query).get("subdirectory", [""])
        return pin._replace(location=below(address, subdirectory))
    if "url" in source:
        return pin._replace(location=below(source["url"], source.get("subdirectory")))
    (path,) = (source[key] for key in ("path", "directory", "editable") if key in source)
    return pin._replace(location=locate(path))
