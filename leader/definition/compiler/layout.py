"""Builds the part of an action's spec that says where its files are."""

from collections.abc import Mapping
from typing import Any

from leader.core.model.plan import Layout
from leader.definition.compiler.frameworks import Prepared
from leader.definition.compiler.tree import Step
from leader.definition.schema.layout_keys import Source


def fields_of(step: Step, work: Mapping[str, Any], prepared: Prepared) -> dict[str, Any]:
    """Return a spec's fields for `files`, `outputs` and its layout. `work` holds the keys that apply."""
    files = {path: str(text) for path, text in work.get("files", {}).items()}
    outputs = work.get("outputs", {})
    sourced = {name: each for name, each in outputs.items() if isinstance(each, Source)}
    named = {n: each for n, each in work.get("artifacts", {}).items() if isinstance(each, Source)}
    working_dir = (step.own if prepared.is_request else work).get("working-dir", "")
    if working_dir and prepared.group != "shell":
        if "working-dir" in step.own:
            step.scope.problems.add(
                step.own.node.place_of("working-dir"),
                f"working-dir: is not for the {prepared.group} runner: name the program in `command`",
            )
        working_dir = ""
    if named and prepared.launch.artifacts:
        step.scope.problems.add(
            step.keys.nodes["artifacts"].place,
            f"artifacts: must be a list here, as the {prepared.group} runner keeps files of its own",
        )
    script = f"./{prepared.file}" if prepared.file else prepared.script
    layout = Layout(
        working_dir=str(working_dir),
        script=script if working_dir else "",
        files={path: text for path, text in files.items() if path.startswith("/")},
        copies=work.get("copy", ()),
        artifacts={name: each.path or "" for name, each in named.items()},
        optional_artifacts=tuple(name for name, each in named.items() if each.is_optional),
        output_files={name: each.path for name, each in sourced.items() if each.path},
        output_defaults={
            n: each.default for n, each in sourced.items() if each.default is not None
        },
        expand=work.get("expand", ()),
    )
    return {
        "layout": None if layout == Layout() else layout,
        "own_files": {path: text for path, text in files.items() if not path.startswith("/")},
        "output_files": {name: path for name, path in outputs.items() if isinstance(path, str)},
        "stdout_outputs": tuple(name for name, path in outputs.items() if path is None),
    }


def passes_files_outside(layout: Layout | None, work: Mapping[str, Any]) -> bool:
    """Tell whether an action gets or leaves files at paths that outlast its folder."""
    if not layout:
        return False
    if layout.working_dir:
        has_output_files = any(isinstance(each, str) for each in work.get("outputs", {}).values())
        return bool(
            layout.copies or layout.output_files or work.get("artifacts") or has_output_files
        )
    copies = (copy.path for copy in layout.copies)
    paths = [*copies, *layout.artifacts.values(), *layout.output_files.values()]
    return any(path.startswith("/") or ".." in path.split("/") for path in paths)
