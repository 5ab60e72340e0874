"""Starts, checks and stops units, on whichever cluster each one runs."""

import contextlib
import functools
import os
import time

from msgspec import Struct

from leader.bootstrap import backends
from leader.bootstrap.providers import provider_at, provider_for
from leader.config.settings import Settings
from leader.core.model import names
from leader.core.model.effects import CreateContainer
from leader.core.model.facts import ContainerPhase
from leader.core.model.formatting import show_size
from leader.core.model.plan import ActionSpec, Resources
from leader.core.model.state import ExecutionTarget
from leader.core.model.unit import ENDED, STARTING, Unit, UnitEndReason
from leader.core.scheduling.sizing import fit, with_maximum
from leader.definition.parsing import readers
from leader.definition.parsing.diagnostics import SourceLocation
from leader.definition.parsing.node import Node
from leader.definition.schema import action_values, pod_patch
from leader.errors import BadInput, LeaderError, NotFound
from leader.ports.cluster import JobContext
from leader.ports.store import Store
from leader.ports.transport import JobAddress
from leader.ports.unit_hosts import UnitHosts
from leader.runtime.persistence.units import UnitRepository
from leader.runtime.units.reaper import reconcile_unit
from leader_executor import wire


class UnitSpec(Struct, frozen=True, kw_only=True):
    """Describes a unit as the user asks for it."""

    name: str
    idle_timeout: str = "30m"
    spark: bool = False
    image: str | None = None
    cpu: str | None = None
    memory: str | None = None
    secrets: dict[str, str] = {}
    team: str | None = None


def find_unit(store: Store, name: str) -> Unit:
    if not (unit := UnitRepository(store).find(readers.checked_label(name))):
        raise unknown_unit(name)
    return unit


def unknown_unit(name: str) -> NotFound:
    return NotFound(f"there is no unit {name}: see `leader unit list`")


class UnitManager:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.units = UnitRepository(store)
        self._settings = settings
        self._store = store
        self._installation = store.installation()
        self._places: dict[tuple[str | None, ...], UnitHosts | None] = {}

    def find(self, name: str) -> Unit:
        return find_unit(self._store, name)

    def start(self, wanted: UnitSpec, owner: str) -> Unit:
        """Store a unit and create its host, without waiting for the host to start."""
        settings = self._settings.for_team(wanted.team)
        with contextlib.ExitStack() as stack:
            backend = backends.open_backend(settings, stack, self._installation)
            backend.transport.check()
            unit = self._new_unit(wanted, owner, backend.target(settings.storage))
            spec = ActionSpec(
                name=unit.name,
                argv=(),
                size=unit.size,
                framework="spark" if wanted.spark else "shell",
                image=unit.image,
                secrets=unit.secrets,
                patches=unit.patches or (),
            )
            _check_size(backend, spec)
        hosts = self._hosts_at(unit.target)
        context = JobContext(
            id=unit.name,
            slug=unit.id,
            generation=0,
            installation=self._installation,
            bundle=None,
            digest="",
            uses_artifacts=True,
            route=backend.transport.route(JobAddress(unit.id, 0)),
            key_for=functools.partial(wire.derive_key, unit.secret),
            grace=settings.grace_period,
            orphan_timeout=settings.orphan_timeout,
            on_this_machine=backend.on_this_machine,
            is_unit=True,
        )
        self.units.add(unit)
        try:
            hosts.start(context, CreateContainer(unit.id, spec, 1, unit.size))
        except LeaderError as error:
            with contextlib.suppress(LeaderError):  # `gc` does it later
                reconcile_unit(
                    self.units,
                    self.units.mark_stopping(unit, UnitEndReason.VANISHED, str(error)),
                    hosts,
                )
            raise
        return self.refresh(unit)

    def refresh(self, unit: Unit) -> Unit:
        """Bring a unit's record up to date. While it starts, its message says what it waits for."""
        if unit.state == ENDED or not (hosts := self.hosts_of(unit.target)):
            return unit
        if unit.state == STARTING and (host := hosts.statuses().get(unit.id)):
            if host.phase is ContainerPhase.RUNNING:
                return self.units.mark_ready(unit)
            unit = self.units.note_wait(unit, host.detail)
        return reconcile_unit(self.units, unit, hosts)

    def stop(self, unit: Unit, user: str) -> Unit:
        """Stop a unit. It is `stopping` until its host has gone."""
        return self.refresh(
            self.units.mark_stopping(unit, UnitEndReason.USER_REQUESTED, f"{user} stopped it")
        )

    def hosts_of(self, target: ExecutionTarget) -> UnitHosts | None:
        """Return the hosts at a target, always as the same object, or None if they can't be seen here."""
        kept = target.settings
        where = kept.get("namespace") or f"{target.host} {target.home}"
        if (key := (where, target.cluster_id)) not in self._places:
            seen = provider_at(self._settings, target).is_in_reach(target)
            self._places[key] = self._hosts_at(target) if seen else None
        return self._places[key]

    def _hosts_at(self, target: ExecutionTarget) -> UnitHosts:
        return provider_at(self._settings, target).open_unit_hosts(target, self._installation)

    def _new_unit(self, wanted: UnitSpec, owner: str, target: ExecutionTarget) -> Unit:
        name = readers.checked_label(wanted.name)
        if name.lower() == "none":
            raise BadInput("a unit can't be named `none`, which stands for no unit").about("name")
        cpu, memory = ("1", "2Gi") if wanted.spark else ("500m", "1Gi")
        image = wanted.image or self._settings.image_for("spark" if wanted.spark else "shell")
        image = readers.image(_flag("--image", image))
        secrets = {key: _flag("--secret", text) for key, text in wanted.secrets.items()}
        size = Resources(
            readers.cpu(_flag("--cpu", wanted.cpu or cpu)),
            readers.memory(_flag("--memory", wanted.memory or memory)),
        )
        return Unit(
            name=name,
            id=f"unit-{names.job_slug(name, os.urandom(4).hex())}",
            owner=owner,
            team=wanted.team,
            secret=os.urandom(32).hex(),
            target=target,
            size=size,
            created=time.time(),
            idle_timeout=readers.optional_limit(_flag("--idle-timeout", wanted.idle_timeout)),
            image=None if provider_for(self._settings).runs_on_this_machine else image,
            secrets=action_values.secrets(Node(SourceLocation("--secret"), secrets)),
            patches=tuple(self._settings.preset("pod", pod_patch.read)),
        )


def _check_size(backend: backends.Backend, spec: ActionSpec) -> None:
    most_cpu, most_memory = backend.settings.max_cpu, backend.settings.max_memory
    capacity = with_maximum(backend.cluster.capacity(spec), millicores=most_cpu, memory=most_memory)
    if (most := fit(spec.size, capacity)[0]) != spec.size and (
        capacity.reserves or most_cpu or most_memory
    ):
        raise BadInput(
            f"a unit of {show_size(spec.size)} is too large here: at most {show_size(most)} would fit"
        )


def _flag(flag: str, text: str) -> Node:
    return Node(SourceLocation(flag), text)
