"""Implements `AdminApi` on the store. This is also how a lost admin token is replaced."""

from collections.abc import Callable, Iterator, Sequence

from leader.app.access.audit import Audit, AuditFilter
from leader.app.access.tokens import Tokens, rights_text, token_json
from leader.app.oidc.records import SessionRecords
from leader.config.paths import user_name
from leader.config.settings import Settings
from leader.config.teams import find_team
from leader.definition.parsing.readers import checked_label
from leader.ports.checks import CheckResult
from leader.ports.store import Store
from leader.runtime.events import Json


class DirectAdminApi:
    def __init__(self, settings: Settings, open_store: Callable[[], Store]) -> None:
        self._settings = settings
        self._open_store = open_store

    def create_token(self, name: str, role: str, teams: Sequence[str], expires: str | None) -> Json:
        for team in map(checked_label, teams):
            # The server's settings may be on another machine.
            if self._settings.teams:
                find_team(self._settings.teams, team)
        created = Tokens(store := self._open_store()).create(name, role, teams, expires)
        Audit(store).record(
            user_name(), "token.create", name, owner=name, detail=rights_text(role, teams)
        )
        return created

    def revoke_token(self, name: str) -> Json:
        revoked = Tokens(store := self._open_store()).revoke(name)
        Audit(store).record(user_name(), "token.revoke", name, owner=name)
        return token_json(revoked)

    def tokens(self) -> list[Json]:
        return Tokens(self._open_store()).described()

    def sessions(self) -> list[Json]:
        return SessionRecords(self._open_store()).listed()

    def end_sessions(self, which: str) -> list[Json]:
        ended = SessionRecords(store := self._open_store()).end(which)
        for each in ended:
            Audit(store).record(user_name(), "session.end", each["id"], owner=each["name"])
        return ended

    def audit(self, limit: int, wanted: AuditFilter) -> list[Json]:
        return Audit(self._open_store()).latest(limit, wanted)

    def channels(self) -> list[Json]:
        from leader.app.alerts.status import ChannelStatuses

        return [dict(each) for each in ChannelStatuses(self._open_store()).listed()]

    def test_channel(self, name: str) -> Json:
        from leader.app.alerts.channels import Channels
        from leader.app.alerts.status import send_test

        return dict(send_test(Channels(self._settings), name, user_name()))

    def collect_garbage(self, *, dry_run: bool, forget: list[str]) -> Json:
        from leader.app.gc.discover import collect_all

        return collect_all(self._settings, self._open_store(), dry_run=dry_run, forget=forget)

    def doctor(self, wait: float, on_wait: Callable[[str], None]) -> Iterator[CheckResult]:
        from leader.app.doctor.runner import run_checks

        return run_checks(self._settings, wait, on_wait)
