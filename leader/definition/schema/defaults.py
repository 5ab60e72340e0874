"""Combines defaults with an action's own keys."""

from leader.definition.parsing.readers import Fields

# Together these say what runs, so a default applies to none of them if the action has one.
PROGRAM_KEYS = ("run", "command", "file", "artifact", "http", "s3", "kubectl")
# Defaults for these would keep an alert or a clean-up from running, or make it fail.
FLOW_KEYS = (
    "needs", "when", "for-each", "repeat", "wait", "approval", "cache", "inputs", "artifacts",
    "copy",
)  # fmt: skip


def over(base: Fields, own: Fields) -> Fields:
    """Lay an action's own keys over defaults.

    `env`, `secrets` and `resources` merge by key, `pod` patches stack, and the rest is replaced.
    """
    combined = Fields(own.node)
    combined.wrong = base.wrong | own.wrong if own.wrong else base.wrong
    combined.nodes = {**base.nodes, **own.nodes}
    combined.update(base)
    if any(key in own for key in (*PROGRAM_KEYS, "approval")):
        for key in PROGRAM_KEYS:
            combined.pop(key, None)
        if "file" not in own and "artifact" not in own:
            combined.pop("runner", None)
    for key, value in own.items():
        if key in ("env", "secrets", "resources"):
            combined[key] = {**base.get(key, {}), **value}
        else:
            combined[key] = base.get(key, ()) + value if key == "pod" else value
    return combined


def outside_the_flow(defaults: Fields) -> Fields:
    """Return the defaults that apply to error actions and to those under `finally`."""
    kept = over(defaults, Fields(defaults.node))
    for key in FLOW_KEYS:
        kept.pop(key, None)
    return kept


def inside_a_group(defaults: Fields) -> Fields:
    """Return the defaults that a group's actions inherit. `needs` can't name a step outside."""
    kept = over(defaults, Fields(defaults.node))
    if kept.get("needs"):
        del kept["needs"]
    return kept
