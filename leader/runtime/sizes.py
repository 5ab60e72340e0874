"""The size of each of a job's actions on a given cluster."""

from leader.core.plan import Plan, Size
from leader.core.sizing import fit, with_maximum
from leader.ports.cluster import Cluster

MAX_WARNINGS = 50


def size_actions(
    plan: Plan, cluster: Cluster, *, max_millicores: int | None, max_memory: int | None
) -> tuple[dict[str, Size], dict[str, str]]:
    """The sizes, and warnings for those that were capped, both by action."""
    sizes, warnings = {}, {}
    fitted: dict[tuple[Size, str], tuple[Size, str | None]] = {}
    for step in plan.steps:
        if (key := (step.size, repr(step.patches))) not in fitted:
            capacity = with_maximum(
                cluster.capacity(step), millicores=max_millicores, memory=max_memory
            )
            fitted[key] = fit(step.size, capacity)
        sizes[step.name], warning = fitted[key]
        if warning:
            warnings[step.name] = warning
    if len(warnings) > MAX_WARNINGS:
        shown = list(warnings)[:MAX_WARNINGS]
        warnings[shown[-1]] += f"; {len(warnings) - MAX_WARNINGS} more actions are capped too"
        warnings = {name: warnings[name] for name in shown}
    return sizes, warnings
