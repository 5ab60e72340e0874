"""Implements `LeaderApi` through a server."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from leader.client.http import HttpClient, segment
from leader.client.jobs import HttpJobsApi, source_json
from leader.client.pipelines import HttpPipelinesApi
from leader.config.settings import Settings
from leader.errors import Warn
from leader.ports.checks import CheckResult
from leader.runtime.events import Json

if TYPE_CHECKING:
    from leader.app.access.audit import AuditFilter
    from leader.app.schedules.schedules import ScheduleSpec
    from leader.app.shell.request import Shell, ShellRequest
    from leader.app.units import UnitSpec


class HttpApi:
    def __init__(self, settings: Settings, warn: Warn) -> None:
        client = HttpClient(settings, warn)
        self.jobs = HttpJobsApi(client, warn)
        self.pipelines = HttpPipelinesApi(client)
        self.schedules = HttpSchedulesApi(client)
        self.units = HttpUnitsApi(client)
        self.admin = HttpAdminApi(client, settings, warn)
        self._client = client

    def shell(self, prefix: str, request: "ShellRequest") -> "Shell":
        from leader.client.shell import HttpShell

        return HttpShell(self._client, prefix, request)


class HttpSchedulesApi:
    def __init__(self, client: HttpClient) -> None:
        self._call = client.call

    def add(self, spec: "ScheduleSpec", *, replace: bool) -> Json:
        body = {**structs.asdict(spec), **source_json(spec.request), "replace": replace}
        del body["request"]
        return dict(self._call("POST", "/schedules", body, slow=True))

    def listed(self) -> list[Json]:
        return list(self._call("GET", "/schedules"))

    def set_paused(self, name: str, paused: bool) -> Json:
        verb = "pause" if paused else "resume"
        return dict(self._call("POST", f"/schedules/{segment(name)}/{verb}"))

    def remove(self, name: str) -> Json:
        return dict(self._call("DELETE", f"/schedules/{segment(name)}"))

    def backfill(self, name: str, first: str, last: str, rerun: str | None) -> list[Json]:
        path = f"/schedules/{segment(name)}/backfill"
        body = {"from": first, "to": last}
        if rerun:  # a server of an earlier release refuses this field
            body["rerun"] = rerun
        return list(self._call("POST", path, body, slow=True))


class HttpUnitsApi:
    def __init__(self, client: HttpClient) -> None:
        self._call = client.call

    def start(self, spec: "UnitSpec") -> Json:
        body = structs.asdict(spec)
        if spec.team is None:  # a server of an earlier release refuses this field
            del body["team"]
        return dict(self._call("POST", "/units", body))

    def get(self, name: str) -> Json:
        return dict(self._call("GET", f"/units/{segment(name)}"))

    def stop(self, name: str) -> Json:
        return dict(self._call("DELETE", f"/units/{segment(name)}"))

    def listed(self, *, ended_too: bool) -> list[Json]:
        return list(self._call("GET", "/units", all=ended_too))


class HttpAdminApi:
    def __init__(self, client: HttpClient, settings: Settings, warn: Warn) -> None:
        self._call = client.call
        self._warn = warn
        self._settings = settings

    def create_token(self, name: str, role: str, teams: Sequence[str], expires: str | None) -> Json:
        body: Json = {"name": name, "role": role}
        if teams:  # a server of an earlier release refuses this field
            body["teams"] = list(teams)
        if expires is not None:
            body["expires"] = expires
        return dict(self._call("POST", "/tokens", body))

    def revoke_token(self, name: str) -> Json:
        return dict(self._call("DELETE", f"/tokens/{segment(name)}"))

    def tokens(self) -> list[Json]:
        return list(self._call("GET", "/tokens"))

    def sessions(self) -> list[Json]:
        return list(self._call("GET", "/sessions"))

    def end_sessions(self, which: str) -> list[Json]:
        return list(self._call("DELETE", f"/sessions/{segment(which)}"))

    def audit(self, limit: int, wanted: "AuditFilter") -> list[Json]:
        return list(self._call("GET", "/audit", limit=limit, **structs.asdict(wanted)))

    def channels(self) -> list[Json]:
        return list(self._call("GET", "/channels"))

    def test_channel(self, name: str) -> Json:
        return dict(self._call("POST", f"/channels/{segment(name)}/test", slow=True))

    def collect_garbage(self, *, dry_run: bool, forget: list[str]) -> Json:
        body: Json = {"dry_run": dry_run}
        if forget:  # a server of an earlier release refuses this field
            body["forget"] = forget
        return dict(self._call("POST", "/sweeps", body, slow=True))

    def doctor(self, wait: float, on_wait: Callable[[str], None]) -> Iterator[CheckResult]:
        from leader.client.doctor import check_server

        return check_server(self._settings, self._warn)
