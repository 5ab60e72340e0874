"""Asks the frameworks for each action's size and command."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct, field, structs

from leader.core.model.plan import ActionSpec, Resources
from leader.definition.compiler import plugins
from leader.definition.compiler.environment import Environment, merged
from leader.definition.compiler.requirements import ActionRequirements
from leader.definition.compiler.tree import Flow, Step
from leader.definition.parsing import readers
from leader.definition.parsing.deadline import LoadStopped
from leader.definition.parsing.diagnostics import DefinitionError, SourceLocation, suggest
from leader.definition.parsing.file_errors import is_passing
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Fields
from leader.definition.schema.action_keys import ENV_KEY, FRAMEWORK_KEYS, IMAGE_KEY, RESOURCE_KEYS
from leader.definition.schema.defaults import PROGRAM_KEYS
from leader.definition.schema.scope import Scope
from leader.definition.source.job_files import JobFiles
from leader.errors import BadInput
from leader_frameworks import Action, Framework, FrameworkError, Launch, transfers

URL = re.compile(r"(https?|s3a?)://[^/@\s]+/\S+")
# Programs are found through these variables.
PATH_VARIABLES = ("PATH", "JAVA_HOME", "SPARK_HOME")
# Leader itself reads these keys of a framework's file, and the framework sees only the others.
SHARED_KEYS = {
    "image": IMAGE_KEY,
    "env": ENV_KEY,
    **{k: RESOURCE_KEYS[k] for k in ("disk", "gpu", "grow-to")},
}


class Loaded(Struct, frozen=True):
    settings: dict[str, Any]
    size: Resources
    keys: Mapping[str, Any]


class Prepared(Struct, frozen=True):
    """Holds a framework's answer for one action. The defaults suit an action that runs nothing."""

    launch: Launch = field(default_factory=lambda: Launch(command=()))
    size: Resources = field(default_factory=lambda: Resources(0, 0))
    keys: Mapping[str, Any] = {}
    """Holds those of `SHARED_KEYS` that the environment sets."""
    file: str | None = None
    group: str = "shell"
    entry_point: bool = False
    program: str = ""
    """Names the shared files that hold the program of `http` or `s3`."""
    script: str = ""
    """Holds the word of the command that is a path from the action's folder."""
    requirements: str = ""
    """Names the shared files that say what to install."""

    @property
    def is_request(self) -> bool:
        """Tell whether the action has `http`, `s3` or `kubectl` in place of a command."""
        return bool(self.program)


def framework_keys(steps: Iterable[Step]) -> dict[str, dict[str, Any]]:
    """Return the keys that only a framework understands, for each action that has any."""
    return {
        step.name: own
        for step in steps
        if (own := {key: step.keys[key] for key in FRAMEWORK_KEYS if key in step.keys})
    }


class Frameworks:
    def __init__(self) -> None:
        self.shared_files: dict[str, dict[str, str]] = {}
        self.notices: dict[str, str] = {}
        """Maps each notice to the first action that it concerns."""
        self._loaded: dict[object, Loaded] = {}
        self._requirements = ActionRequirements(self.shared_files, self.notices)

    def prepare(self, step: Step, flow: Flow, others: Mapping[str, Mapping[str, Any]]) -> Prepared:
        """Ask an action's framework. `others` holds the `framework_keys` of the actions it can see."""
        name, action, scope = step.name, step.keys, step.scope
        files, environment = flow.bound.file.files, flow.bound.file.environment
        place = action.node.place
        given = [key for key in PROGRAM_KEYS if key in action]
        if len(given) > 1 and given != ["command", "file"]:
            raise DefinitionError(
                place, f"{name!r} has both `{given[0]}` and `{given[1]}`: keep one"
            )
        entry_point = not given and "runner" not in action
        image = readers.mapping(step.own.node).get("image")
        if entry_point and (not image or image.is_null):
            raise DefinitionError(
                place,
                f"{name!r} has nothing to run: give it `run`, `command`, `file` or an `image`",
            )
        file = _file_of(action, files)
        group, kind = self._runner(action, None if "command" in action else file)
        framework = self._framework(group, place)
        if file and "://" in file and not framework.takes_urls:
            raise DefinitionError(
                action.nodes["file"].place, f"file: the {group} runner takes no URL"
            )
        keys = others.get(name, {})
        for unused in (
            key for key in keys if key not in framework.keys and key in readers.mapping(action.node)
        ):
            self.notices.setdefault(f"the {group} runner ignores `{unused}`", flow.full_name(name))
        if (key := (group, environment.own_folders(name), id(scope))) not in self._loaded:
            self._loaded[key] = self._load(
                group, environment.framework_files(group, name), scope, place
            )
        loaded, args = self._loaded[key], action.get("args", ())
        required = self._requirements.of(step, flow, file)
        size = required.size(loaded.size, framework)
        if plain := _without_framework(action, file, entry_point=entry_point):
            if plain.program and plain.program not in self.shared_files:
                self.shared_files[plain.program] = transfers.shared_files(plain.program)
            return structs.replace(plain, size=size, keys=loaded.keys, requirements=required.name)
        request = Action(
            name=name,
            type=kind,
            folder=files.folder,
            script=action.get("run"),
            file=file,
            args=args,
            settings=loaded.settings,
            keys={key: value for key, value in keys.items() if key in framework.keys},
            others=others,
            config=step.config.typed_config,
            has_requirements=required.is_all,
            has=files.has,
            read=environment.data,
            read_environment=lambda stem: _environment_data(environment, stem, name),
        )
        with _reporting_errors_of(group, place, action.node):
            launch = framework.launch(request)
            if isinstance(launch.command, str) or not launch.command:
                raise TypeError("its command is not a list of words")
            if group not in self.shared_files:
                self.shared_files[group] = dict(framework.shared_files())
        for notice in launch.notices:
            self.notices.setdefault(notice, flow.full_name(name))
        own_file = None if file and "://" in file else file
        return Prepared(launch, size, loaded.keys, own_file, group, requirements=required.name)

    def _runner(self, action: Fields, file: str | None) -> tuple[str, str]:
        if "runner" not in action and "artifact" in action:
            return "spark", "jar"
        if "runner" not in action:
            return (
                self._runner_by_ending(file, action.nodes["file"].place)
                if file
                else ("shell", "shell")
            )
        group, place = action["runner"]["group"], action.nodes["runner"].place
        if not plugins.exists(group):
            known = ", ".join(sorted(plugins.groups()))
            raise DefinitionError(
                place,
                f"unknown runner {group!r}{suggest(group, plugins.groups())}; installed: {known}",
            )
        types = self._framework(group, place).types
        if (kind := action["runner"].get("type") or types[0]) not in types:
            raise DefinitionError(
                place,
                f"unknown runner type {kind!r}{suggest(kind, types)}; {group} has: {', '.join(types)}",
            )
        return group, kind

    def _runner_by_ending(self, file: str, place: SourceLocation) -> tuple[str, str]:
        ending = PurePosixPath(file.partition("?")[0]).suffix.lower()
        for group in plugins.groups():
            if kind := self._framework(group, place).endings.get(ending):
                return group, kind
        raise DefinitionError(place, f"no runner is known for {file!r}: name one with `runner`")

    def _framework(self, group: str, place: SourceLocation) -> Framework:
        with _reporting_errors_of(group, place, None):
            return plugins.framework(group)

    def _load(self, group: str, layers: list[Node], scope: Scope, place: SourceLocation) -> Loaded:
        framework = self._framework(group, place)
        file = merged([_flat(each) for each in layers])
        entries = readers.mapping(file) if file else {}
        shared = Node(place, {key: node for key, node in entries.items() if key in SHARED_KEYS})
        settings = {}
        for key, node in entries.items():
            with contextlib.suppress(readers.Unresolved):
                if key not in SHARED_KEYS and not key.startswith("x-"):
                    settings[key] = scope.filled(node).as_text()
        with _reporting_errors_of(group, file.place if file else place, file):
            size = framework.size(settings)
            size_in_numbers = Resources(int(size.millicores), int(size.memory))
        return Loaded(settings, size_in_numbers, scope.reader(SHARED_KEYS)(shared))


def check_installed(specs: Iterable[ActionSpec], env: Mapping[str, str]) -> None:
    """Raise `BadInput` if this machine lacks a program that an action's framework needs."""
    distinct = {
        (s.framework, *(s.env.get(name) for name in PATH_VARIABLES)): s
        for s in specs
        if s.framework != "shell"
    }
    for spec in distinct.values():
        if plugins.exists(spec.framework):
            templated = any("${{" in spec.env.get(name, "") for name in PATH_VARIABLES)
            with _reporting_errors_of(spec.framework, SourceLocation(spec.name), None):
                framework = plugins.framework(spec.framework)
                problem = None if templated else framework.lack({**env, **spec.env})
            if problem:
                raise BadInput(f"{spec.name} can't run here. {problem}")


def _environment_data(environment: Environment, stem: str, action: str) -> Mapping[str, Any]:
    file = merged(environment.framework_files(stem, action))
    return file.as_data() or {} if file else {}


def _file_of(action: Fields, files: JobFiles) -> str | None:
    """Return the job's file that an action runs. Beside `command`, it may be one of its `files`."""
    if "file" not in action or ("command" in action and action["file"] in action.get("files", {})):
        return None
    return _find_file(files, action["file"], action.nodes["file"])


def _without_framework(action: Fields, file: str | None, *, entry_point: bool) -> Prepared | None:
    for kind in (each for each in transfers.PROGRAMS if each in action):
        launch = transfers.launch(kind, action[kind])
        return Prepared(launch, program=transfers.PROGRAMS[kind], script=transfers.SCRIPT)
    if not entry_point and "command" not in action:
        return None
    script = [f"./{file or action['file']}"] if "file" in action else []
    launch = Launch(command=[*action.get("command", ()), *script, *action.get("args", ())])
    return Prepared(launch, file=file, entry_point=entry_point, script="".join(script))


def _find_file(files: JobFiles, written: str, node: Node) -> str:
    if "://" in written:
        if not URL.fullmatch(written):
            raise DefinitionError(
                node.place, "file: a URL must be http, https or s3a, and hold no login"
            )
        return written
    path, folder = PurePosixPath(written), files.folder
    if path.is_absolute() or ".." in path.parts:
        raise DefinitionError(node.place, f"file: {written!r} leads out of the job's folder")
    if found := next(filter(files.has, (str("src" / path), str(path))), None):
        return found
    ignored = os.path.isfile(folder / "src" / path) or os.path.isfile(folder / path)
    names = (name.removeprefix("src/") for name in files.names)
    hint = ": git ignores it" if ignored else suggest(written, names)
    raise DefinitionError(
        node.place, f"file: there is no {written!r} under src/ or the job's folder{hint}"
    )


def _flat(file: Node) -> Node:
    """Move the sizes under `resources`, where an action has them, to the top level."""
    entries = dict(readers.mapping(file))
    if not (resources := entries.pop("resources", None)):
        return file
    places = {**(file.key_places or {}), **(resources.key_places or {})}
    return Node(file.place, {**entries, **readers.mapping(resources)}, key_places=places)


def _place_of(key: str, node: Node) -> SourceLocation:
    sections = (each for each in readers.mapping(node).values() if key in (each.key_places or ()))
    return (
        next(sections, node).place_of(key)
        if key not in (node.key_places or ())
        else node.place_of(key)
    )


@contextlib.contextmanager
def _reporting_errors_of(group: str, place: SourceLocation, node: Node | None) -> Iterator[None]:
    try:
        yield
    except FrameworkError as error:
        if not error.key:
            raise DefinitionError(place, str(error)) from None
        raise DefinitionError(
            _place_of(error.key, node) if node else place, f"{error.key}: {error}"
        ) from None
    except Exception as error:  # a framework may be a third party's code
        if is_passing(error) or isinstance(error, LoadStopped):
            raise
        raise DefinitionError(place, f"the framework {group!r} failed: {error!r}") from None
