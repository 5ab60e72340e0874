"""Implements `UnitsApi` on the store and the cluster."""

from msgspec import structs

from leader.app.units import UnitManager, UnitSpec
from leader.app.views.jobs import unit_json
from leader.bootstrap import backends
from leader.config.paths import user_name
from leader.config.settings import Settings
from leader.config.teams import named_team
from leader.core.model.unit import ENDED
from leader.errors import Unavailable, Warn
from leader.ports.store import Store
from leader.runtime.events import Json


class DirectUnitsApi:
    def __init__(self, settings: Settings, store: Store, warn: Warn) -> None:
        self._settings = settings
        self._manager = UnitManager(settings, store)
        self._warn = warn

    def start(self, spec: UnitSpec) -> Json:
        backends.check_broker_setting(self._settings, self._warn)
        spec = structs.replace(spec, team=named_team(spec.team))
        return unit_json(self._manager.start(spec, user_name()))

    def get(self, name: str) -> Json:
        return unit_json(self._manager.refresh(self._manager.find(name)))

    def stop(self, name: str) -> Json:
        unit = self._manager.stop(self._manager.find(name), user_name())
        if unit.state != ENDED and not self._manager.hosts_of(unit.target):
            raise Unavailable(
                f"{name} takes no more actions, but can't be seen from here: it was started on "
                f"{unit.target.host}, where `leader gc` or a server removes it"
            )
        return unit_json(unit)

    def listed(self, *, ended_too: bool) -> list[Json]:
        return [unit_json(unit) for unit in self._manager.units.listed(ended_too=ended_too)]
