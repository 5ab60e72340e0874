"""Keeps `expand` from reading the values of expressions, which may come from anyone."""

import re

from msgspec import structs

from leader.core.model.plan import ActionSpec
from leader.core.templating import templates
from leader.expressions import syntax

# No value can hold this. The executor finds no $(NAME) where it stands, and then takes it out.
BREAK = "\0"


def with_values_as_text(
    spec: ActionSpec, written: ActionSpec, render: templates.Render
) -> ActionSpec:
    """Return a filled-in spec in which only a $(NAME) that its author wrote can be expanded."""
    assert spec.layout and written.layout
    names = "|".join(map(re.escape, written.layout.expand))
    reference = re.compile(rf"(\$\((?:{names})\))")

    def broken(text: str) -> str:
        return reference.sub(lambda found: f"${BREAK}{found[0][1:]}", text)

    def fill(template: str) -> str:
        done, pending = "", ""
        for part in syntax.split(template):
            if not isinstance(part, str):
                pending += render(f"{syntax.OPENING} {part.text} }}}}")
                continue
            first, *rest = reference.split(part)
            pending += first
            for own, following in zip(rest[::2], rest[1::2], strict=True):
                done, pending = done + broken(pending) + own, following
        return done + broken(pending)

    return structs.replace(
        spec,
        argv=tuple(map(fill, written.argv)),
        env=templates.filled(written.env, fill),
        own_files=templates.filled(written.own_files, fill),
        layout=structs.replace(
            spec.layout,
            files=templates.filled(written.layout.files, fill),
            output_defaults=templates.filled(written.layout.output_defaults, fill),
        ),
    )
