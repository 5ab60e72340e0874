"""Follows the pipelines' branches: at intervals on the primary replica, and at once when asked.

Each repository is read in a thread of its own, and each host has its own limit on those. So a host
that is slow or down delays only its own pipelines.
"""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from urllib.parse import unquote

from leader.app import log
from leader.app.pipelines.branches import Branches
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.record import Pipeline
from leader.definition.parsing.deadline import LoadStopped
from leader.errors import LeaderError

MAX_PER_HOST = 8
DEFAULT_INTERVAL = 60.0
# Each poll starts git, so by default many repositories are each polled less often than a few.
SECONDS_PER_POLL = 3.6
ADDRESS = re.compile(
    r"[a-z][\w+.-]*://(?:[^/@]*@)?([^/]*)(.*)|(?:[^/@]*@)?([^/:]+):(.*)", re.I | re.S
)


def host_and_path(repo: str) -> tuple[str, str]:
    """Split an address, so that the path is the same over https and over ssh."""
    parts = ADDRESS.fullmatch(repo)
    host, path = (parts[1] or parts[3] or "", parts[2] or parts[4] or "") if parts else ("", repo)
    return host.lower(), unquote(path).strip("/").lower().removesuffix(".git")


def interval_for(repositories: int, configured: float | None) -> float:
    return configured or max(DEFAULT_INTERVAL, SECONDS_PER_POLL * repositories)


class BranchPoller:
    def __init__(
        self,
        catalog: Catalog,
        branches: Branches,
        interval: float | None,
        on_followed: Callable[[], None],
    ) -> None:
        self._catalog = catalog
        self._branches = branches
        self._interval = interval
        self._on_followed = on_followed
        self._lock = threading.Lock()
        self._wanted: dict[str, threading.Event] = {}
        """Holds the repositories to read next, each with what is set once that is done."""
        self._running: dict[str, threading.Event] = {}
        self._pipelines: Mapping[str, Pipeline] | None = None
        self._next_poll: dict[str, float] = {}
        self._stopped = False

    def poll(self) -> None:
        """Begin to read the repositories that are due."""
        if (pipelines := self._catalog.all()) is not self._pipelines:
            repos = {each.request.repo for each in pipelines.values()}
            self._next_poll = {repo: self._next_poll.get(repo, 0.0) for repo in repos}
            self._pipelines = pipelines
        now = time.monotonic()
        for repo in [each for each, due in self._next_poll.items() if due <= now]:
            self._next_poll[repo] = now + interval_for(len(self._next_poll), self._interval)
            self.request(repo)

    def request(self, repo: str) -> threading.Event:
        """Have a repository read, and return what is set once that is done, or never will be."""
        with self._lock:
            done = self._wanted.setdefault(repo, threading.Event())
            self._start_wanted()
        return done

    def stop(self, seconds: float) -> None:
        """Wait for the threads to remove their folders. The loader has been told to stop."""
        with self._lock:
            self._stopped, running = True, list(self._running.values())
            self._start_wanted()
        deadline = time.monotonic() + seconds
        for done in running:
            done.wait(max(deadline - time.monotonic(), 0))

    def _start_wanted(self) -> None:
        while self._stopped and self._wanted:
            self._wanted.popitem()[1].set()
        busy = Counter(host_and_path(repo)[0] for repo in self._running)
        for repo in list(self._wanted):
            if repo not in self._running and busy[host := host_and_path(repo)[0]] < MAX_PER_HOST:
                threading.Thread(
                    target=self._follow, args=(repo,), name="branch", daemon=True
                ).start()
                self._running[repo] = self._wanted.pop(repo)
                busy[host] += 1

    def _follow(self, repo: str) -> None:
        try:
            self._branches.follow(repo)
            self._on_followed()
        except LoadStopped:
            pass
        except (LeaderError, OSError) as error:
            log.warn(f"the pipelines of {repo} wait: {error}")
        except Exception as error:
            log.bug(f"following {repo} met an error", error)
        finally:
            with self._lock:
                self._running.pop(repo).set()
                self._start_wanted()
