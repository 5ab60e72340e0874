"""Says where a step holds expressions, and fills them in."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import convert, structs, to_builtins

from leader.core.model.param_types import TRUTH
from leader.core.model.plan import ActionSpec, LateKeys, LateValue, Layout
from leader.expressions import exact_json, syntax
from leader.expressions.syntax import Expression, ExpressionError, Reference

# In a late patch, a mapping with just this key stands for a value that may be a number or a truth value.
SCALAR = "$scalar"
IMAGE_NAME = re.compile(r"[!-~]{1,512}")

Render = Callable[[str], str]


def texts_in(value: Any) -> Iterator[str]:
    """Yield the texts in nested lists and mappings, without the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from texts_in(member)


def filled(value: Any, render: Render) -> Any:
    """Return nested lists and mappings with each text rendered."""
    if isinstance(value, dict):
        return {key: filled(member, render) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [filled(member, render) for member in value]
    return render(value) if isinstance(value, str) else value


def launch_templates(spec: ActionSpec) -> list[str]:
    """List the texts that are filled in when an action is ready."""
    found = [*spec.argv, *spec.env.values(), *spec.own_files.values()]
    if spec.layout:
        found += texts_in(to_builtins(spec.layout))
    if spec.lock:
        found.append(spec.lock.name)
    if spec.late:
        found += texts_in([spec.late.image, spec.late.resources, spec.late.patches])
    return found


def value_templates(values: Iterable[LateValue]) -> Iterator[str]:
    for value in values:
        yield from texts_in(exact_json.loads(value.template) if value.is_json else value.template)


def list_expressions(spec: ActionSpec) -> Iterator[Expression]:
    """Yield the expressions in `for-each`."""
    listed = spec.for_each
    for axis in listed.values() if isinstance(listed, dict) else [listed]:
        if isinstance(axis, str):
            yield syntax.parse(axis)
        elif spec.has_late_items:
            yield from syntax.expressions_in(texts_in(axis))


def start_expressions(spec: ActionSpec) -> Iterator[Expression]:
    """Yield the expressions that decide whether, how often and with what a step starts."""
    yield from list_expressions(spec)
    if spec.when:
        yield syntax.parse(spec.when)
    if spec.approval:
        yield from syntax.expressions_in([spec.approval.question])
    if spec.group and spec.group.call:
        yield from syntax.expressions_in(value_templates(spec.group.call.late_arguments.values()))


def references_in(expressions: Iterable[Expression]) -> set[Reference]:
    return {reference for each in expressions for reference in each.references}


def references_of(spec: ActionSpec) -> set[Reference]:
    return references_in([*syntax.expressions_in(launch_templates(spec)), *start_expressions(spec)])


def level_of_condition(spec: ActionSpec) -> int:
    """Return 1 if `when` applies to each instance, as it reads the item, and 0 for the whole step."""
    if spec.when is None or spec.for_each is None:
        return 0
    roots = {reference[0] for reference in syntax.parse(spec.when).references}
    return 1 if roots & {"item", "index", spec.item_name} else 0


def rendered_value(value: LateValue, render: Render) -> str:
    if not value.is_json:
        return render(value.template)
    return exact_json.dumps(filled(exact_json.loads(value.template), render), ensure_ascii=False)


def rendered(spec: ActionSpec, render: Render) -> ActionSpec:
    """Return an action's spec with its expressions filled in. Late `resources` stay text."""
    spec = structs.replace(
        spec,
        argv=tuple(map(render, spec.argv)),
        env=filled(spec.env, render),
        own_files=filled(spec.own_files, render),
        layout=spec.layout and convert(filled(to_builtins(spec.layout), render), Layout),
        lock=spec.lock and structs.replace(spec.lock, name=render(spec.lock.name)),
    )
    if not (late := spec.late):
        return spec
    return structs.replace(
        spec,
        image=render(late.image).strip() if late.image else spec.image,
        patches=tuple(_rendered_patch(each, render) for each in late.patches) or spec.patches,
        late=LateKeys(resources=filled(late.resources, render)),
    )


def check_rendered(spec: ActionSpec, written: ActionSpec) -> None:
    """Raise `ExpressionError` for a value that no cluster would take, or that leads a path astray."""
    if spec.layout and written.layout:
        _check_paths(spec.layout, written.layout)
    if spec.image is not None and not IMAGE_NAME.fullmatch(spec.image):
        raise ExpressionError(f"image: {spec.image[:80]!r} is not an image's name")
    if spec.lock and not (spec.lock.name.strip() and spec.lock.name.isprintable()):
        raise ExpressionError(f"lock: {spec.lock.name[:80]!r} is not a name of one line")


def _check_paths(layout: Layout, written: Layout) -> None:
    if (folder := layout.working_dir) not in ("", "image") and not folder.startswith("/"):
        raise ExpressionError(
            f"working-dir: must be `image` or an absolute path, not {folder[:80]!r}"
        )
    for (key, path), (_, template) in zip(_paths(layout), _paths(written), strict=True):
        if path.split("/").count("..") > template.split("/").count(".."):
            raise ExpressionError(f"{key}: an expression can't add `..`, as in {path[:200]!r}")
        if not path.strip() and key != "working-dir":
            raise ExpressionError(f"{key}: the path {template[:80]} is empty")


def _paths(layout: Layout) -> Iterator[tuple[str, str]]:
    yield "working-dir", layout.working_dir
    yield from (("copy", copy.path) for copy in layout.copies)
    yield from (("artifacts", path) for _, path in sorted(layout.artifacts.items()))
    yield from (("outputs", path) for _, path in sorted(layout.output_files.items()))


def patch_scalar(text: str) -> str | int | bool:
    """Return what an unquoted value in a `pod` patch stands for."""
    if re.fullmatch(r"0o?[0-7]{1,10}", text):
        return int(text, 8)  # this is a file's mode
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return int(text)
    return TRUTH.get(text.lower(), text)


def _rendered_patch(value: Any, render: Render) -> Any:
    if isinstance(value, dict) and SCALAR in value:
        return patch_scalar(render(value[SCALAR]))
    if isinstance(value, dict):
        return {key: _rendered_patch(member, render) for key, member in value.items()}
    if isinstance(value, list):
        return [_rendered_patch(member, render) for member in value]
    return render(value) if isinstance(value, str) else value
