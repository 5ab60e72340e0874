"""Checks a plan against its cluster, and against the pools and units that it names."""

from collections.abc import Container

from msgspec import Struct, structs

from leader.app.access.rights import Ownership, check_unit_use, is_hidden_from
from leader.app.jobs.validate import unpinned_images, warnings_about
from leader.bootstrap.backends import Backend, brokers_of
from leader.config.settings import IMAGE_SETTINGS, Settings
from leader.core.model.plan import ActionSpec, Plan
from leader.core.model.state import Job
from leader.core.model.unit import Unit, UnitPod, why_unusable
from leader.core.scheduling.sizing import ActionSizes, CacheContext
from leader.definition.compiler import plugins
from leader.definition.late_size import late_size
from leader.definition.parsing.diagnostics import suggest
from leader.definition.schema import pod_patch
from leader.errors import BadInput
from leader.ports.store import Store
from leader.runtime.controller.sizes import size_actions
from leader.runtime.persistence.units import UnitRepository


class PreflightResult(Struct, frozen=True):
    sizes: ActionSizes
    warnings: list[tuple[str, str]] = []
    units: dict[str, Unit] = {}


def size_job(backend: Backend, plan: Plan) -> tuple[ActionSizes, list[tuple[str, str]]]:
    """Return the sizes of a plan's actions on a cluster, and warnings about some of the actions."""
    settings = backend.settings
    sizes, warnings = size_actions(
        plan,
        backend.cluster,
        max_millicores=settings.max_cpu,
        max_memory=settings.max_memory,
        read_size=late_size,
    )
    cache = CacheContext(image_settings=IMAGE_SETTINGS, built_in_frameworks=tuple(plugins.BUILT_IN))
    return structs.replace(sizes, cache=cache), warnings + warnings_about(plan, settings)


def check_job(
    store: Store,
    backend: Backend,
    job: Job,
    plan: Plan,
    to_run: Container[str],
    *,
    lenient: bool = False,
) -> PreflightResult:
    """Check the actions that are to run. If `lenient`, an unusable unit is left out and not refused."""
    sizes, warnings = size_job(backend, plan)
    specs = [spec for spec in plan.specs if (spec.pool or spec.unit) and spec.name in to_run]
    pools = backend.settings.pools
    for spec in specs:
        if spec.pool and spec.pool not in pools:
            raise BadInput(
                f"{spec.name}: there is no pool {spec.pool!r}{suggest(spec.pool, pools)}: set "
                f"`pools`, as in pools: {{{spec.pool}: 4}}"
            )
    if not (in_units := [spec for spec in specs if spec.unit]):
        return PreflightResult(sizes, warnings)
    found = {
        name: UnitRepository(store).find(name) for name in {spec.unit or "" for spec in in_units}
    }
    for spec in in_units:
        try:
            _check(backend, job, spec, found[spec.unit or ""])
        except BadInput:
            if not lenient:
                raise
            found[spec.unit or ""] = None
    units = {name: unit for name, unit in found.items() if unit}
    theirs = {spec.name: units[spec.unit].size for spec in in_units if spec.unit in units}
    growing = {name: most for name, most in sizes.most_memory.items() if name not in theirs}
    sizes = structs.replace(
        sizes,
        first={**sizes.first, **theirs},
        most_memory=growing,
        cache=structs.replace(sizes.cache, unit_pods=_unit_pods(backend, in_units, units)),
    )
    images = {
        spec.name: units[spec.unit].image for spec in in_units if spec.cache and spec.unit in units
    }
    return PreflightResult(
        sizes, warnings + _unpatched(backend, in_units) + unpinned_images(images), units
    )


def _unit_pods(
    backend: Backend, specs: list[ActionSpec], units: dict[str, Unit]
) -> dict[str, UnitPod]:
    """Return the unit's image and `pod` for each action that would have others outside its unit."""
    if backend.on_this_machine:
        return {}
    settings = backend.settings
    usual = tuple(settings.preset("pod", pod_patch.read))
    differing = {}
    for spec in specs:
        if unit := units.get(spec.unit or ""):
            pod = UnitPod(unit.image, usual if unit.patches is None else unit.patches)
        else:
            pod = UnitPod(None, ())  # nothing is cached under this, as the action can't run
        if pod != UnitPod(spec.image or settings.image_for(spec.framework), spec.patches):
            differing[spec.name] = pod
    return differing


def _check(backend: Backend, job: Job, spec: ActionSpec, unit: Unit | None) -> None:
    if unit and is_hidden_from(job.team, unit.team, backend.settings.teams):
        unit = None
    if (problem := why_unusable(spec.unit or "", unit)) or not unit:
        raise BadInput(problem)
    any_owner = not job.submission or job.submission.any_unit
    check_unit_use(Ownership(job.user, job.team), unit, any_owner=any_owner)
    if problem := _why_out_of_reach(backend, unit) or _what_it_lacks(backend.settings, spec, unit):
        raise BadInput(f"{spec.name} can't run in the unit {unit.name}: {problem}")


def _why_out_of_reach(backend: Backend, unit: Unit) -> str:
    there, here = unit.target, backend.target("")
    for name in ("cluster", "namespace"):
        if there.settings.get(name) != here.settings.get(name):
            return (
                f"its {name} is {there.settings.get(name)}, and the job's {here.settings.get(name)}"
            )
    if there.cluster_id and here.cluster_id and there.cluster_id != here.cluster_id:
        return f"it was started on another machine or cluster, from {there.host}"
    if brokers_of(there) and brokers_of(here):
        return "" if brokers_of(there) & brokers_of(here) else "it has another broker"
    if brokers_of(there) or brokers_of(here):
        return "only one of them has a broker"
    if backend.on_this_machine and there.home != here.home:
        return f"its home is {there.home}"
    return ""


def _what_it_lacks(settings: Settings, spec: ActionSpec, unit: Unit) -> str:
    for name, reference in spec.secrets.items():
        if unit.secrets.get(name) != reference:
            return f"start that with --secret {name}={reference}"
    if unit.image and spec.image not in (None, unit.image):
        return f"its image is {unit.image}, and the action wants {spec.image}"
    if unit.image == settings.image != settings.image_for(spec.framework) and not spec.image:
        return "start that with --spark"
    return ""


def _unpatched(backend: Backend, in_units: list[ActionSpec]) -> list[tuple[str, str]]:
    if backend.on_this_machine:
        return []
    usual = backend.settings.preset("pod", pod_patch.read)
    patched = (spec for spec in in_units if any(patch not in usual for patch in spec.patches))
    return [(spec.name, "runs in a unit, where its `pod` does nothing") for spec in patched][:1]
