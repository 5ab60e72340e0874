"""Finds the installed frameworks, and has them turn actions into sizes and commands."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import PurePosixPath
from typing import Any

from leader.core.plan import Size
from leader.definition import values
from leader.definition.action_keys import ENV_KEY, IMAGE_KEY, PROGRAM_KEYS, RESOURCE_KEYS
from leader.definition.environment import Environment, merged
from leader.definition.job_files import JobFiles
from leader.definition.node import Node
from leader.definition.problems import Mistake, Place, suggest
from leader.definition.scope import Scope
from leader.definition.values import Fields
from leader_frameworks import Action, Framework, FrameworkError, Launch
from leader_frameworks.contract import ENTRY_POINT_GROUP

BUILT_IN = ("shell", "python")
# What a framework's file may hold for Leader itself. The framework sees only the other keys.
SHARED_KEYS = {
    "image": IMAGE_KEY,
    "env": ENV_KEY,
    **{k: RESOURCE_KEYS[k] for k in ("gpu", "grow-to")},
}


@dataclass(frozen=True)
class Loaded:
    settings: dict[str, Any]
    size: Size
    keys: Mapping[str, Any]


@dataclass(frozen=True)
class Prepared:
    """By default, for an action that runs nothing."""

    launch: Launch = field(default_factory=lambda: Launch(command=()))
    size: Size = field(default_factory=lambda: Size(0, 0))
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Those of `SHARED_KEYS` that the environment sets."""
    file: str | None = None


class Frameworks:
    def __init__(self, files: JobFiles, environment: Environment) -> None:
        self._files = files
        self._environment = environment
        self._entries = {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
        self._loaded: dict[object, Loaded] = {}

    def prepare(self, name: str, action: Fields, scope: Scope) -> Prepared:
        place = action.node.place
        given = [key for key in PROGRAM_KEYS if key in action]
        if len(given) > 1:
            raise Mistake(place, f"{name!r} has both `{given[0]}` and `{given[1]}`: keep one")
        if not given and "runner" not in action:
            raise Mistake(place, f"{name!r} has nothing to run: give it `run`, `command` or `file`")
        file = self._find_file(action["file"], action.nodes["file"]) if "file" in action else None
        group, kind = self._runner(action, file)
        if (key := (group, self._environment.own_folders(name), id(scope))) not in self._loaded:
            self._loaded[key] = self._load(group, name, scope, place)
        loaded, args = self._loaded[key], action.get("args", ())
        if "command" in action:
            return Prepared(Launch(command=[*action["command"], *args]), loaded.size, loaded.keys)
        request = Action(
            name=name,
            type=kind,
            folder=self._files.folder,
            script=action.get("run"),
            file=file,
            args=args,
            settings=loaded.settings,
        )
        with _blaming(group, place, action.node):
            launch = self._framework(group, place).launch(request)
            if isinstance(launch.command, str) or not launch.command:
                raise TypeError("its command is not a list of words")
        return Prepared(launch, loaded.size, loaded.keys, file)

    def _find_file(self, written: str, node: Node) -> str:
        path, folder = PurePosixPath(written), self._files.folder
        if path.is_absolute() or ".." in path.parts:
            raise Mistake(node.place, f"file: {written!r} leads out of the job's folder")
        if found := next(filter(self._files.has, (str("src" / path), str(path))), None):
            return found
        ignored = os.path.isfile(folder / "src" / path) or os.path.isfile(folder / path)
        names = (name.removeprefix("src/") for name in self._files.names)
        hint = ": git ignores it" if ignored else suggest(written, names)
        raise Mistake(
            node.place, f"file: there is no {written!r} under src/ or the job's folder{hint}"
        )

    def _runner(self, action: Fields, file: str | None) -> tuple[str, str]:
        if "runner" not in action:
            return (
                self._runner_by_ending(file, action.nodes["file"].place)
                if file
                else ("shell", "shell")
            )
        group, place = action["runner"]["group"], action.nodes["runner"].place
        if group not in self._entries:
            known = ", ".join(sorted(self._entries))
            raise Mistake(
                place,
                f"unknown runner {group!r}{suggest(group, self._entries)}; installed: {known}",
            )
        types = self._framework(group, place).types
        if (kind := action["runner"].get("type") or types[0]) not in types:
            raise Mistake(
                place,
                f"unknown runner type {kind!r}{suggest(kind, types)}; {group} has: {', '.join(types)}",
            )
        return group, kind

    def _runner_by_ending(self, file: str, place: Place) -> tuple[str, str]:
        ending = PurePosixPath(file).suffix.lower()
        # Built-in ones first, so that installing a framework changes no job that runs already.
        for group in (*BUILT_IN, *sorted(self._entries)):
            if kind := self._framework(group, place).endings.get(ending):
                return group, kind
        raise Mistake(place, f"no runner is known for {file!r}: name one with `runner`")

    def _framework(self, group: str, place: Place) -> Framework:
        with _blaming(group, place, None):
            return _instance(self._entries[group])

    def _load(self, group: str, action: str, scope: Scope, place: Place) -> Loaded:
        framework = self._framework(group, place)
        file = merged([_flat(each) for each in self._environment.framework_files(group, action)])
        entries = values.mapping(file) if file else {}
        shared = Node(place, {key: node for key, node in entries.items() if key in SHARED_KEYS})
        settings = {}
        for key, node in entries.items():
            with contextlib.suppress(values.Undecided):
                if key not in SHARED_KEYS and not key.startswith("x-"):
                    settings[key] = scope.filled(node).as_text()
        with _blaming(group, file.place if file else place, file):
            size = framework.size(settings)
            size_in_numbers = Size(int(size.millicores), int(size.memory))
        return Loaded(settings, size_in_numbers, scope.reader(SHARED_KEYS)(shared))


def _flat(file: Node) -> Node:
    """Sizes may stand under `resources`, as they do in an action."""
    entries = dict(values.mapping(file))
    if not (resources := entries.pop("resources", None)):
        return file
    places = {**(file.key_places or {}), **(resources.key_places or {})}
    return Node(file.place, {**entries, **values.mapping(resources)}, key_places=places)


@functools.cache
def _instance(entry: Any) -> Framework:
    framework = entry.load()()
    if not isinstance(framework, Framework) or not framework.types:
        raise TypeError(f"{entry.value} is not a Framework with types")
    return framework


@contextlib.contextmanager
def _blaming(group: str, place: Place, node: Node | None) -> Iterator[None]:
    try:
        yield
    except FrameworkError as error:
        if not error.key:
            raise Mistake(place, str(error)) from None
        raise Mistake(
            node.place_of(error.key) if node else place, f"{error.key}: {error}"
        ) from None
    except Exception as error:  # a third party's code
        raise Mistake(place, f"the framework {group!r} failed: {error!r}") from None
