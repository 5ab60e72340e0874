"""Every route and stream, against every role, in and outside a team that is private or not."""

import itertools
import json
from typing import NamedTuple

import pytest
import urllib3
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from leader_executor.terminal import frames
from tests.support import repos, routes
from tests.support.user import maki
from tests.support.waiting import until

# All that the private team has is named with this word, so no answer to an outsider may hold it.
PRIVATE, OPEN, NO_TEAM = "hush", "data", "solo"
TEAMS = {PRIVATE: {"private": True, "channels": [PRIVATE]}, OPEN: {}, "other": {}}
CHANNELS = dict.fromkeys((PRIVATE, "spare"), "json://127.0.0.1:1")
JOB = maki(
    {"name": "made", "run": "echo a | tee file", "artifacts": ["file"]},
    *({"name": n, "approval": "Go?", "needs": ["made"]} for n in ("yes", "no", "idle", "last")),
    on={"schedule": {"cron": "@yearly"}},
    **{"fail-fast": False},
)
FOLLOWING = ("/jobs/{id}/events", "/jobs/{id}/logs")


class Caller(NamedTuple):
    name: str
    role: str | None
    team: str | None = None


ADMIN, STRANGER = Caller("admin", "admin"), Caller("stranger", None)
# These make the things. Only the one that has no team is a caller too, so the others' are colleagues'.
OWNERS = {
    PRIVATE: Caller(f"{PRIVATE}-owner", "operator", PRIVATE),
    OPEN: Caller(f"{OPEN}-owner", "operator", OPEN),
    NO_TEAM: Caller(f"{NO_TEAM}-owner", "operator"),
}
CALLERS = [
    *(
        Caller(f"{team or 'lone'}-{role}", role, team)
        for team, role in itertools.product((PRIVATE, OPEN, "other", None), ("viewer", "operator"))
    ),
    OWNERS[NO_TEAM],
    ADMIN,
    STRANGER,
]


def refusal_for(route, caller, things):
    """Gives the status that the manual promises, or None if the caller has the right."""
    if caller == STRANGER:
        return 401
    if caller == ADMIN:
        return None
    if route.who == routes.ADMIN:
        return 403
    names_a_thing = "{" in route.path
    if names_a_thing and things == PRIVATE and caller.team != PRIVATE:
        return 404
    if route.who == routes.READER:
        return None
    is_theirs = not names_a_thing or caller.team == things or caller == OWNERS[things]
    return None if caller.role == "operator" and is_theirs else 403


class Scene:
    def __init__(self, server, folder):
        self.server, self._folder = server, folder
        self._tokens = {ADMIN: server.token, STRANGER: "a-guess-of-some-length"}
        for each in {*CALLERS, *OWNERS.values()} - {ADMIN, STRANGER}:
            self._tokens[each] = server.new_token(each.name, each.role, *filter(None, [each.team]))

    def make(self, things, owner):
        repos.commit(self._folder / things, {"maki.yml": JOB})
        source, token = {"repo": str(self._folder / things)}, self._tokens[owner]
        for path, body in {
            "/jobs": {"id": f"{things}-job", **source},
            "/schedules": {"name": f"{things}-schedule", "cron": "@yearly", **source},
            "/pipelines": {"name": f"{things}-pipeline", **source},
            "/units": {"name": f"{things}-unit"},
        }.items():
            self.server.call("POST", path, body, token=token)
        job = f"{things}-job"
        until(lambda: len(self.server.job(job)["awaiting_approval"]) == 4)

    def ask(self, route, caller, things):
        """Returns the status and the text of the answer."""
        kind = route.path.removeprefix("/pages").split("/")[1].removesuffix("s")
        name = "spare" if route.who == routes.ADMIN else f"{things}-{kind}"
        path = f"{route.path.format(id=name, name=name, which=name)}?{route.query}"
        text = json.dumps(route.body).replace("{repo}", str(self._folder / things))
        body, token = json.loads(text.replace("{new}", f"{things}-new")), self._tokens[caller]
        if route.method == "WEBSOCKET":
            return self._open_shell(path, body, token)
        answer = self.server.request(route.method, path, body, token=token, preload_content=False)
        follows = route.path in FOLLOWING and answer.status == 200
        text = next(answer.stream()) if follows else answer.read()
        answer.close()
        return answer.status, text.decode(errors="replace")

    def _open_shell(self, path, request, token):
        address = f"ws{self.server.url.removeprefix('http')}/api/v1{path}"
        try:
            with connect(address, additional_headers={"Authorization": f"Bearer {token}"}) as shell:
                shell.send(json.dumps(request))
                last = next(f for f in shell if f[:1] in (frames.EXITED, frames.ERROR))
        except InvalidStatus as refused:
            return refused.response.status_code, refused.response.body.decode()
        return 200 if last == frames.EXITED + b"0" else 500, last.decode()

    def change_everything(self, caller, things):
        for route in routes.API:
            if route.audited_as and not route.status and not refusal_for(route, caller, things):
                self._change(route, caller, things)

    def _change(self, route, caller, things):
        if route.path == "/jobs/{id}/resume":
            self.server.await_end(f"{things}-job")
        status, text = self.ask(route, caller, things)
        assert status < 300, (route, caller, text)
        entries = self.server.call("GET", "/audit?limit=20")
        latest = next(each for each in entries if each["verb"] == route.audited_as)
        assert latest["actor"] == caller.name and latest["detail"] != "refused", route

    def clear(self):
        for unit in self.server.call("GET", "/units"):
            self.server("unit", "stop", unit["name"])
        for job in self.server.call("GET", "/jobs?limit=1000")["jobs"]:
            self.server.call("POST", f"/jobs/{job['id']}/cancel")
            self.server.await_end(job["id"])


@pytest.fixture
def scene(laptop, serve):
    settings = {"LEADER_TEAMS": json.dumps(TEAMS), "LEADER_CHANNELS": json.dumps(CHANNELS)}
    scene = Scene(serve(laptop, "--rate-limit", "100000", env=settings), laptop.folder / "repos")
    yield scene
    scene.clear()


def test_every_route_for_every_caller(scene):
    for things, owner in OWNERS.items():
        scene.make(things, owner)

    wrong = []
    for route, caller, things in itertools.product(routes.API, CALLERS, OWNERS):
        expected = refusal_for(route, caller, things)
        # The changes that are allowed come below, since each can be made only once.
        if (route.audited_as and not route.status and not expected) or (
            "{" not in route.path and things != OPEN
        ):
            continue
        status, text = scene.ask(route, caller, things)
        if status != (expected or route.status or 200):
            wrong.append((route.method, route.path, caller.name, things, status, text[:200]))
        elif status == 404 and expected:
            assert (404, text.replace(PRIVATE, "gone")) == scene.ask(route, caller, "gone"), route
        elif caller != ADMIN and caller.team != PRIVATE:
            assert PRIVATE not in text, (route, caller)
    assert wrong == []
    for route in routes.OPEN:
        answer = urllib3.request(route.method, scene.server.url + route.path, redirect=False)
        assert answer.status == (route.status or 200), route
        assert PRIVATE not in answer.data.decode(), route

    scene.change_everything(Caller(f"{PRIVATE}-operator", "operator", PRIVATE), PRIVATE)
    scene.change_everything(Caller(f"{OPEN}-operator", "operator", OPEN), OPEN)
    scene.change_everything(OWNERS[NO_TEAM], NO_TEAM)
    scene.make("more", OWNERS[PRIVATE])
    scene.change_everything(ADMIN, "more")
