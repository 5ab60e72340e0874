"""Brings pipelines up to date with their branches, and notes the pushes that start a job.

A commit and its push are stored in one write, and only if the record is still the one that was
read before the branch was. So replicas that overlap neither double a push nor go back a commit.
"""

import functools
import time
from collections import defaultdict
from collections.abc import Callable

from msgspec import structs

from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.loading import Loaded, Loader, refuse_circle
from leader.app.pipelines.record import FetchError, LoadError, Pipeline
from leader.core.model.formatting import valid_text
from leader.definition.source.checkout import Checkout
from leader.errors import BadInput, Unavailable

MAX_MESSAGE = 8000
MAX_TRIES = 3

OnChange = Callable[[Pipeline, Pipeline], None]
"""Gets a pipeline before and after its commit or one of its errors has changed."""


class Branches:
    def __init__(
        self,
        catalog: Catalog,
        loader: Loader,
        *,
        retry_seconds: float = 0.0,
        on_change: OnChange = lambda *_: None,
    ) -> None:
        """Set up following. A commit that has failed to load is tried again after `retry_seconds`.

        The cause may lie outside that commit, as in a library or in another pipeline's `after`.
        """
        self._catalog = catalog
        self._loader = loader
        self._retry_seconds = retry_seconds
        self._on_change = on_change
        self._retry_at: dict[str, float] = {}

    def follow(self, repo: str) -> None:
        """Ask a repository for its branches once, and load the pipelines whose commit has changed."""
        pipelines = [each for each in self._catalog.all().values() if each.request.repo == repo]
        for _ in range(MAX_TRIES):
            outdated = self._follow(repo, pipelines) if pipelines else []
            pipelines = [
                each
                for each in map(self._catalog.get, outdated)
                if each and each.request.repo == repo
            ]

    def _follow(self, repo: str, pipelines: list[Pipeline]) -> list[str]:
        """Return the names of the pipelines that another process has changed meanwhile."""
        results: dict[str, Callable[[Pipeline], Pipeline]] = {}
        by_commit = defaultdict[tuple[str, str | None], list[Pipeline]](list)
        try:
            heads = self._loader.heads(repo, {each.request.branch for each in pipelines})
        except (BadInput, Unavailable, OSError) as error:
            return [each.name for each in pipelines if not self._store(each, _unfetched(error))]
        for each in pipelines:
            try:
                commit = heads.commit_of(each.request.branch)
            except BadInput as error:
                results[each.name] = _unfetched(error)
                continue
            is_retry = each.load_error and self._retry_at.get(each.name, 0.0) <= time.monotonic()
            if commit != each.head or is_retry:
                by_commit[commit, each.team].append(each)
            else:
                results[each.name] = _fetched
        for (commit, team), group in by_commit.items():
            try:
                with self._loader.checked_out(repo, commit, team) as checkout:
                    results |= self._load_all(group, checkout)
            except (BadInput, Unavailable, OSError) as error:
                results |= {each.name: _unfetched(error) for each in group}
        return [each.name for each in pipelines if not self._store(each, results[each.name])]

    def _load_all(
        self, group: list[Pipeline], checkout: Checkout
    ) -> dict[str, Callable[[Pipeline], Pipeline]]:
        results: dict[str, Callable[[Pipeline], Pipeline]] = {}
        loaded: dict[str, Loaded] = {}
        for each in group:
            self._retry_at[each.name] = time.monotonic() + self._retry_seconds
            try:
                loaded[each.name] = self._loader.load(each, checkout)
            except BadInput as error:
                results[each.name] = _failed(checkout.commit, error)
            except Unavailable as error:
                results[each.name] = _unfetched(error)
        # One commit may turn an `after` round, so circles are sought with all of it in force.
        now = time.time()
        new = {
            each.name: loaded[each.name].applied_to(each, now)
            for each in group
            if each.name in loaded
        }
        pipelines = {**self._catalog.seen_by(group[0].team), **new}
        for name, one in loaded.items():
            try:
                refuse_circle(name, one.plan, pipelines)
                results[name] = functools.partial(one.pushed_to, now=now)
            except BadInput as error:
                results[name] = _failed(checkout.commit, error)
        return results

    def _store(self, seen: Pipeline, result: Callable[[Pipeline], Pipeline]) -> bool:
        """Apply a result, and return False if the record is no longer the one that it is for."""
        if result(seen) == seen:
            return True
        before: Pipeline | None = None

        def change(stored: Pipeline | None) -> Pipeline | None:
            nonlocal before
            before = stored if stored and _version(stored) == _version(seen) else None
            return before and result(before)

        after = self._catalog.update(seen.name, change)
        if before and after and before != after:
            self._on_change(before, after)
        return before is not None


def _version(pipeline: Pipeline) -> tuple[object, ...]:
    return pipeline.request, pipeline.head, pipeline.loaded


def _text(error: Exception) -> str:
    return valid_text(str(error)[:MAX_MESSAGE])


def _fetched(pipeline: Pipeline) -> Pipeline:
    return structs.replace(pipeline, fetch_error=None)


def _unfetched(error: Exception) -> Callable[[Pipeline], Pipeline]:
    def change(pipeline: Pipeline) -> Pipeline:
        since = pipeline.fetch_error.since if pipeline.fetch_error else time.time()
        return structs.replace(pipeline, fetch_error=FetchError(message=_text(error), since=since))

    return change


def _failed(commit: str, error: BadInput) -> Callable[[Pipeline], Pipeline]:
    def change(pipeline: Pipeline) -> Pipeline:
        since = pipeline.load_error.since if pipeline.load_error else time.time()
        failure = LoadError(commit=commit, message=_text(error), since=since)
        return structs.replace(pipeline, load_error=failure, fetch_error=None)

    return change
