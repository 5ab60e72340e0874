"""Finds the installed frameworks, and has them turn actions into sizes and commands."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path, PurePosixPath
from typing import Any

from leader.core.plan import Size
from leader.definition import values
from leader.definition.environment import Environment
from leader.definition.node import Node
from leader.definition.problems import Mistake, Place, suggest
from leader.definition.values import Fields
from leader_frameworks import Action, Framework, FrameworkError, Launch
from leader_frameworks.contract import ENTRY_POINT_GROUP

BUILT_IN = ("shell", "python")
# A launch travels in one message, and must fit a process's arguments.
MAX_LAUNCH_BYTES = 512 * 1024


@dataclass(frozen=True)
class Loaded:
    framework: Framework
    settings: dict[str, Any]
    size: Size


class Frameworks:
    def __init__(self, folder: Path, environment: Environment, files: frozenset[str]) -> None:
        self._folder = folder
        self._environment = environment
        self._files = files
        self._entries = {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
        self._loaded: dict[str, Loaded] = {}

    def prepare(self, name: str, action: Fields) -> tuple[Launch, Size]:
        place = action.node.place
        given = [key for key in ("run", "command", "file") if key in action]
        if len(given) > 1:
            raise Mistake(place, f"{name!r} has both `{given[0]}` and `{given[1]}`: keep one")
        if not given and "runner" not in action:
            raise Mistake(place, f"{name!r} has nothing to run: give it `run`, `command` or `file`")
        file = self._find_file(action["file"], action.nodes["file"]) if "file" in action else None
        group, kind = self._runner(action, file)
        loaded = self._load(group, place)
        args = action.get("args", ())
        if "command" in action:
            launch = Launch(command=[*action["command"], *args])
        else:
            request = Action(
                name=name,
                type=kind,
                folder=self._folder,
                script=action.get("run"),
                file=file,
                args=args,
                settings=loaded.settings,
            )
            with _blaming(group, place, action.node):
                launch = loaded.framework.launch(request)
                if isinstance(launch.command, str) or not launch.command:
                    raise TypeError("its command is not a list of words")
        texts = (*launch.command, *launch.files.values(), *action.get("env", {}).values())
        if sum(len(str(text).encode()) for text in texts) > MAX_LAUNCH_BYTES:
            limit = MAX_LAUNCH_BYTES // 1024
            raise Mistake(
                place, f"the command and variables of {name!r} are over the limit of {limit} KiB"
            )
        return launch, loaded.size

    def _find_file(self, written: str, node: Node) -> str:
        path = PurePosixPath(written)
        if path.is_absolute() or ".." in path.parts:
            raise Mistake(node.place, f"file: {written!r} leads out of the job's folder")
        for candidate in (str("src" / path), str(path)):
            # The second test follows links to folders, which the bundle lists only as links.
            within = {candidate, *map(str, PurePosixPath(candidate).parents)}
            if within & self._files and (self._folder / candidate).is_file():
                return candidate
        ignored = (self._folder / "src" / path).is_file() or (self._folder / path).is_file()
        names = (name.removeprefix("src/") for name in sorted(self._files))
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
        types = self._load(group, place).framework.types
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
            if kind := self._load(group, place, with_settings=False).framework.endings.get(ending):
                return group, kind
        raise Mistake(place, f"no runner is known for {file!r}: name one with `runner`")

    def _load(self, group: str, place: Place, *, with_settings: bool = True) -> Loaded:
        if group in self._loaded:
            return self._loaded[group]
        with _blaming(group, place, None):
            framework = _instance(self._entries[group])
        file = self._environment.framework_file(group) if with_settings else None
        settings = (
            {key: node.as_text() for key, node in values.mapping(file).items()} if file else {}
        )
        with _blaming(group, file.place if file else place, file):
            size = framework.size(settings)
            loaded = Loaded(framework, settings, Size(int(size.millicores), int(size.memory)))
        if with_settings:
            self._loaded[group] = loaded
        return loaded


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
