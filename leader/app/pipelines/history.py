"""Keeps a small record of each of a pipeline's jobs, which outlasts the job, and a summary of them.

A job's id is its pipeline's name and its **run key**. The key begins with the slot, so keys sort by
time. Jobs that follow each other by `after` have the same key.
"""

import re
import statistics
from collections.abc import Sequence

import msgspec
from msgspec import Struct, structs

from leader.app.schedules.cursor import slot_name
from leader.core.model.state import Job, State, TriggerKind
from leader.ports.store import Store
from leader.runtime.persistence.tables import Table

RECENT = 15
KEPT = 5000
# Runs are forgotten this many at a time, since that reads all of them.
FORGOTTEN_AT_ONCE = 500
MAX_OUTPUT_BYTES = 16 * 1024
MAX_FAILURE = 200
# A slot that several entries of `on.schedule` have gets a number from its second job on.
SLOT_KEY = re.compile(r"[0-9]{8}T[0-9]{6}Z(-[0-9]{1,2})?")


class Run(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Describes a job as it was when it was last submitted, reopened or ended."""

    key: str
    slot: float
    kind: TriggerKind
    state: State
    created: float
    generation: int = 1
    backfill: bool = False
    filled_in: bool = False
    """Is true if the slot had no job before a backfill."""
    partial: bool = False
    skipped: bool = False
    has_completed: bool = False
    """Stays true when a job that was complete is run again."""
    ended: float | None = None
    seconds: float | None = None
    """Says how long its last generation took."""
    failure: str = ""
    commit: str | None = None
    outputs: dict[str, str] | None = None
    """Is None if they are too large, and in a summary."""

    @property
    def is_complete(self) -> bool:
        return self.state is State.COMPLETE and not self.partial


class Summary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    recent: tuple[Run, ...] = ()
    """Holds the runs of the latest slots, newest first."""
    last_completed: float | None = None
    durations: tuple[float, ...] = ()
    """Holds those of the latest jobs that completed at their first try."""
    forgotten: float = 0.0
    """Gives the latest slot whose run has been deleted."""

    @property
    def usual_seconds(self) -> float | None:
        return statistics.median(self.durations) if self.durations else None


def run_key(slot: float, suffix: str = "") -> str:
    return slot_name(slot) + (f"-{suffix}" if suffix else "")


def job_id(pipeline: str, key: str) -> str:
    return f"{pipeline}-{key}"


def pipeline_of(job: Job) -> str | None:
    """Name a job's pipeline. A pipeline takes over the jobs of a schedule whose name it has taken."""
    return job.pipeline or (job.submission.schedule if job.submission else None)


def key_of(job: Job) -> str:
    return job.id.removeprefix(f"{pipeline_of(job)}-")


def run_of(job: Job, key: str) -> Run:
    trigger = job.submission.trigger if job.submission else None
    began = max(job.started or 0.0, job.pauses[-1][1] if job.pauses else 0.0)
    return Run(
        key=key,
        slot=job.slot,
        kind=trigger.kind if trigger else TriggerKind.SCHEDULE,
        state=job.state,
        created=job.created,
        generation=job.generation,
        backfill=job.is_backfill,
        filled_in=job.is_backfill,
        partial=job.partial,
        skipped=job.skipped,
        has_completed=job.is_finished,
        ended=job.ended,
        seconds=job.ended - began if job.ended and began else None,
        failure=(job.failure or job.message)[:MAX_FAILURE] if job.state is State.FAILED else "",
        commit=job.source.commit,
        outputs=job.outputs if len(msgspec.json.encode(job.outputs)) <= MAX_OUTPUT_BYTES else None,
    )


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._summaries = Table(store.key_values, "pipeline-summaries", Summary)

    def summary(self, pipeline: str) -> Summary:
        row = self._summaries.get(pipeline)
        return row.record if row else Summary()

    def summaries(self, pipelines: Sequence[str]) -> dict[str, Summary]:
        rows = self._summaries.rows(pipelines)
        return {name: rows[name].record if name in rows else Summary() for name in pipelines}

    def keys(self, pipeline: str) -> list[str]:
        """Return a pipeline's run keys, oldest slot first."""
        return self._runs(pipeline).keys()

    def run(self, pipeline: str, key: str) -> Run | None:
        row = self._runs(pipeline).get(key)
        return row.record if row else None

    def runs(self, pipeline: str, keys: Sequence[str]) -> dict[str, Run]:
        return {key: row.record for key, row in self._runs(pipeline).rows(keys).items()}

    def record(self, pipeline: str, run: Run) -> None:
        """Store a run, unless a later stage of it is stored. This may safely be repeated."""

        def change(old: Run | None) -> Run | None:
            if not old:
                return run
            if _stage(old) >= _stage(run):
                return None
            has_completed = old.has_completed or run.has_completed
            return structs.replace(run, filled_in=old.filled_in, has_completed=has_completed)

        stored = self._runs(pipeline).update(run.key, change) or run
        self._summaries.update(pipeline, lambda old: _with_run(old or Summary(), stored))

    def prune(self, pipeline: str) -> None:
        """Delete the runs that ended longest ago, if the pipeline has too many."""
        table = self._runs(pipeline)
        if len(keys := table.keys()) < KEPT + FORGOTTEN_AT_ONCE:
            return
        ended = [row for row in table.rows(keys).values() if row.record.ended]
        old = sorted(ended, key=lambda row: row.record.ended or 0.0)[: len(keys) - KEPT]
        latest = max((row.record.slot for row in old), default=0.0)
        self._summaries.update(
            pipeline, lambda was: was and structs.replace(was, forgotten=max(was.forgotten, latest))
        )
        for run, version in old:
            table.delete(run.key, version)

    def delete(self, pipeline: str) -> None:
        table = self._runs(pipeline)
        for key, (_, version) in table.rows().items():
            table.delete(key, version)
        if row := self._summaries.get(pipeline):
            self._summaries.delete(pipeline, row.version)

    def _runs(self, pipeline: str) -> Table[Run]:
        return Table(self._store.key_values, f"pipeline-runs.{pipeline}", Run)


def _stage(run: Run) -> tuple[float, int, bool]:
    return run.created, run.generation, run.state.ended


def _with_run(summary: Summary, run: Run) -> Summary | None:
    recent = {each.key: each for each in summary.recent}
    if run.key in recent and _stage(recent[run.key]) >= _stage(run):
        return None
    recent[run.key] = structs.replace(run, outputs=None)
    newest = sorted(recent.values(), key=lambda each: (each.slot, each.key), reverse=True)
    summary = structs.replace(summary, recent=tuple(newest[:RECENT]))
    if not run.is_complete or (run.ended or 0.0) <= (summary.last_completed or 0.0):
        return summary
    durations = summary.durations
    if run.generation == 1 and run.seconds is not None:
        durations = (*durations, run.seconds)[-RECENT:]
    return structs.replace(summary, last_completed=run.ended, durations=durations)
