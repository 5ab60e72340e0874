"""Implements `Cluster` on this machine. One thread does all the work, in the order of the calls."""

import contextlib
import functools
import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from leader.adapters.clusters.local.agent_client import AgentClient, take_agent
from leader.adapters.clusters.local.container import Container
from leader.adapters.clusters.local.workspace import WorkspaceFolder
from leader.config.paths import Home
from leader.core.model.effects import CreateContainer, PromoteContainer
from leader.core.model.facts import (
    CleanedUp,
    ContainerCreated,
    ContainerGone,
    ContainerPhase,
    ContainerSeen,
    ContainerStatus,
    LaunchDeferred,
    LaunchRefused,
)
from leader.core.model.plan import ActionSpec
from leader.core.scheduling.sizing import Capacity, ResourceLimit
from leader.errors import BadInput
from leader.ports.cluster import JobContext, Post
from leader.ports.threads import JobThread
from leader_executor import wire
from leader_executor.local import container_dirs

# The agent reports its own children at once. Those of an earlier agent must be polled.
POLL_SECONDS = 0.05
# This is often enough while none is being removed, since an executor reports its normal end.
SLOW_POLL_SECONDS = 1.0
# An executor that has reported is about to end, so it gets this long before any signal.
SPARED_SECONDS = 0.02


class Tracked(Struct):
    container: Container
    uid: str
    own: bool = False
    """Is true if this leader's agent has started it, and so will report its end."""
    status: ContainerStatus | None = None
    removed_by_agent: bool = False
    terminated: bool = False
    unwanted_since: float | None = None


class LocalCluster:
    def __init__(self, home: Home) -> None:
        self._env = {"LEADER_DEPS_CACHE": str(home.dependencies)}
        self._home = home
        self._workspace_released = False
        self._node = os.uname().nodename
        self._tasks: deque[Callable[[], None] | None] = deque()
        self._woken = False
        self._thread: JobThread | None = None
        self._agent: AgentClient | None = None
        self._starting: dict[str, list[str | None]] = {}
        """Maps each starting container to the UIDs that are to be removed once its own is known."""
        self._tracked: dict[str, Tracked] = {}
        self._polled: set[str] = set()

    def identity(self) -> str:
        return self._node

    def check(self, context: JobContext, effects: list[CreateContainer]) -> None:
        for effect in effects:
            if problem := _unset_secret(effect.spec):
                raise BadInput(problem)

    def capacity(self, spec: ActionSpec) -> Capacity:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        room = ResourceLimit("this machine", (os.cpu_count() or 1) * 1000, memory)
        return Capacity(nodes=(room,), reserves=False)

    def describe(self, context: JobContext, effect: CreateContainer) -> dict[str, Any]:
        return {
            "kind": "Process",
            "name": effect.container,
            "action": effect.spec.name,
            "command": list(effect.spec.argv),
            "env": effect.spec.env,
            "secrets": list(effect.spec.secrets),
            "cpu": effect.size.millicores / 1000,
            "memory": effect.size.memory,
            **self._workspace_entry(context, effect.spec),
        }

    def open(self, context: JobContext, expected: Mapping[str, str], post: Post) -> None:
        self._context = context
        self._post = post
        self._folder = self._home.containers / context.slug
        self._workspace = self._workspace_of(context)
        for name in (path.name for path in self._folder.glob("*")):
            if name.startswith(container_dirs.SPARE):
                continue
            if uid := self._container(name).uid():
                self._tracked[name] = Tracked(self._container(name), uid)
                self._polled.add(name)
            else:  # a leader was killed when it had almost deleted this one
                self._container(name).delete()
        for name, uid in expected.items():
            if name not in self._tracked or self._tracked[name].uid != uid:
                post(ContainerGone(name, uid))
        self._wake, self._wake_sink = os.pipe()
        self._thread = JobThread("leader-cluster", self._serve)
        self._thread.start()

    def create(self, effect: CreateContainer) -> None:
        self._submit(functools.partial(self._create, effect))

    def promote(self, effect: PromoteContainer) -> None:
        pass

    def remove(self, container: str, uid: str | None) -> None:
        self._submit(functools.partial(self._remove, container, uid))

    def release_workspace(self) -> None:
        self._workspace_released = True

    def clean_up(self) -> None:
        self._submit(self._clean_up)

    def close(self) -> None:
        if self._thread:
            self._submit(None)
            self._thread.join()
            self._thread = None
            os.close(self._wake)
            os.close(self._wake_sink)
        if self._agent:
            self._agent.close(wait=not self._tracked and not self._starting)
            self._agent = None

    def _submit(self, task: Callable[[], None] | None) -> None:
        self._tasks.append(task)
        if not self._woken:
            self._woken = True
            os.write(self._wake_sink, b"!")

    def _serve(self) -> None:
        polled_at = -SLOW_POLL_SECONDS
        while True:
            if self._polled and time.monotonic() - polled_at >= self._poll_seconds():
                polled_at = time.monotonic()
                for name in list(self._polled):
                    self._refresh(name)
            self._wait()
            while self._tasks:
                if not (task := self._tasks.popleft()):
                    return
                task()

    def _poll_seconds(self) -> float:
        removing = any(self._tracked[name].unwanted_since for name in self._polled)
        return POLL_SECONDS if removing else SLOW_POLL_SECONDS

    def _wait(self) -> None:
        """Wait for a task, the next poll or the agent, and handle the agent's answers."""
        waiting, agent = select.poll(), self._agent
        waiting.register(self._wake, select.POLLIN)
        if agent:
            waiting.register(agent.answers, select.POLLIN)
            if agent.unsent:
                agent.send()
            if agent.unsent:
                waiting.register(agent.requests, select.POLLOUT)
        ready = dict(waiting.poll(1000 * self._poll_seconds() if self._polled else None))
        if self._wake in ready:
            os.read(self._wake, 4096)
            self._woken = False
        if agent and agent.answers.fileno() in ready:
            if (answers := agent.receive()) is None:
                self._agent_ended()
            for answer in answers or ():
                self._answered(*answer)

    def _create(self, effect: CreateContainer) -> None:
        name = effect.container
        if problem := _unset_secret(effect.spec):
            self._post(LaunchRefused(name, problem, final=True))
            return
        try:
            if workspace := self._workspace_entry(self._context, effect.spec):
                self._workspace.hold()
            agent = self._running_agent()
        except OSError as error:
            self._post(LaunchRefused(name, f"can't start a process: {error}", final=False))
            return
        self._starting.setdefault(name, [])
        place = {"scratch": self._container(name).folder, "bundle": str(self._context.bundle)}
        # An action inherits the leader's variables, and would print another's secret unmasked.
        withheld = sorted(self._context.secrets.difference(effect.spec.secrets))
        own = {"route": dict(self._context.route), "withheld": withheld, "env": self._env}
        config = self._context.executor_config(effect)
        if owner := self._context.owner_of_workspace:
            config["jobs_workspace"] = str(self._workspace_of(owner).path)
        agent.request("start", {**config, **place, **own, **workspace})

    def _workspace_of(self, context: JobContext) -> WorkspaceFolder:
        return WorkspaceFolder(self._home.workspaces / context.slug, context.generation)

    def _workspace_entry(self, context: JobContext, spec: ActionSpec) -> dict[str, str]:
        shares = context.shares_workspace(spec)
        return {"workspace": str(self._workspace_of(context).path)} if shares else {}

    def _running_agent(self) -> AgentClient:
        self._agent = self._agent or take_agent()
        return self._agent

    def _answered(self, what: str, name: str, detail: str) -> None:
        if what == "ended":
            if tracked := self._tracked.get(name):
                tracked.own = False
                self._refresh(name, tracked.container.status_after(int(detail)))
        elif what in ("gone", "left"):
            self._tracked[name].own = self._tracked[name].removed_by_agent = False
            if what == "gone":
                self._forget(name)
            else:
                self._refresh(name)
        elif what == "failed":
            self._not_started(LaunchRefused(name, f"can't start a process: {detail}", final=False))
        elif what == "full":
            self._not_started(LaunchDeferred(name, f"waiting to start a process: {detail}"))
        else:
            own = what == "started"
            tracked = self._tracked.setdefault(name, Tracked(self._container(name), detail))
            if own:
                tracked.own = tracked.removed_by_agent = True
            self._refresh(
                name, ContainerStatus(ContainerPhase.RUNNING, node=self._node) if own else None
            )
            self._post(ContainerCreated(name, detail))
            for uid in self._starting.pop(name, ()):
                self._remove(name, uid)

    def _not_started(self, fact: LaunchRefused | LaunchDeferred) -> None:
        """Report a failed start, and track the container's folder if that was made all the same."""
        name, container = fact.container, self._container(fact.container)
        if name not in self._tracked and (uid := container.uid()):
            self._tracked[name] = Tracked(container, uid)
            if isinstance(fact, LaunchDeferred):
                self._polled.add(name)
        self._post(fact)
        for unwanted in self._starting.pop(name, ()):
            self._remove(name, unwanted)

    def _agent_ended(self) -> None:
        if self._agent:
            self._agent.close(wait=True)
        self._agent = None
        for tracked in self._tracked.values():
            tracked.own = tracked.removed_by_agent = False
        self._polled.update(self._tracked)
        for name in list(self._starting):
            self._not_started(LaunchDeferred(name, "the local agent has ended"))

    def _remove(self, name: str, uid: str | None) -> None:
        tracked = self._tracked.get(name)
        if name in self._starting:
            self._starting[name].append(uid)
        elif not tracked or uid not in (None, tracked.uid):
            self._post(ContainerGone(name, uid))
        elif tracked.unwanted_since is None:
            tracked.unwanted_since = time.monotonic()
            if tracked.removed_by_agent and self._agent:
                self._agent.request("remove", name)
            self._refresh(name)

    def _refresh(self, name: str, known: ContainerStatus | None = None) -> None:
        tracked = self._tracked[name]
        settled = tracked.own or (tracked.status and tracked.status.stopped)
        status = known or (tracked.status if settled else None) or tracked.container.status()
        if status != tracked.status:
            tracked.status = status
            self._post(ContainerSeen(name, tracked.uid, status))
        if status.stopped or (tracked.own and tracked.unwanted_since is None):
            self._polled.discard(name)
        else:
            self._polled.add(name)
        if tracked.unwanted_since is None:
            return
        if not status.stopped:
            self._stop(name, tracked, time.monotonic() - tracked.unwanted_since)
        elif not tracked.removed_by_agent:
            tracked.container.delete()
            self._forget(name)

    def _forget(self, name: str) -> None:
        self._polled.discard(name)
        self._post(ContainerGone(name, self._tracked.pop(name).uid))

    def _stop(self, name: str, tracked: Tracked, waited: float) -> None:
        if waited > self._context.grace + wire.REPORT_SECONDS:
            tracked.container.signal(signal.SIGKILL)
        elif waited > SPARED_SECONDS and not tracked.terminated:
            if tracked.own and self._agent:
                self._agent.request("stop", name)
            tracked.terminated = tracked.own or tracked.container.signal(signal.SIGTERM)

    def _clean_up(self) -> None:
        # This isn't recursive, because a replaced leader may get here while a newer one has containers.
        for spare in self._folder.glob(f"{container_dirs.SPARE}*"):
            self._container(spare.name).delete()
        with contextlib.suppress(OSError):
            self._folder.rmdir()
        self._post(CleanedUp(self._workspace.remove() if self._workspace_released else None))

    def _container(self, name: str) -> Container:
        return Container(f"{self._folder}/{name}", self._node)


def _unset_secret(spec: ActionSpec) -> str | None:
    for name in spec.secrets:
        if name not in os.environ:
            return f"{spec.name} needs the secret {name}: on the local cluster, set that variable"
    return None
