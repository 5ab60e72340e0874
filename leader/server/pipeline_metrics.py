"""Measures each pipeline and schedule, for Prometheus.

The text is written in the background, so a scrape reads no store and costs the same for any number
of pipelines. `/metrics` is open to all, so a private team's pipelines are left out.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)

from leader.app.access.rights import is_private
from leader.app.pipelines.history import key_of, pipeline_of, run_of
from leader.app.pipelines.overview import Overview
from leader.config.teams import Teams
from leader.core.model.state import Event, Job, State
from leader.runtime.events import Json, seconds_of
from leader.server.background.periodic import PeriodicTask

MAX_LABELLED = 2000
REFRESH_SECONDS = 5.0
CPU_SHARE = 0.005
LABELS = ("pipeline", "team")
ENDS = (State.COMPLETE, State.FAILED, State.CANCELED)


def _last_duration(entry: Json) -> float | None:
    return next((run["seconds"] for run in entry["runs"] if run["state"] is State.COMPLETE), None)


GAUGES: dict[str, tuple[str, Callable[[Json], float | None]]] = {
    "paused": ("1 while it is paused.", lambda entry: entry["paused"]),
    "jobs_queued": ("Its jobs that wait to start.", lambda entry: entry["queued"]),
    "jobs_running": ("Its jobs that have started.", lambda entry: entry["running"]),
    "last_success_timestamp_seconds": (
        "When a job of it last completed.",
        lambda entry: seconds_of(entry["last_completed"]),
    ),
    "next_slot_timestamp_seconds": (
        "The time of its next slot.",
        lambda entry: seconds_of(entry["next_slot"]),
    ),
    "last_duration_seconds": ("How long its latest complete job took.", _last_duration),
    "usual_duration_seconds": (
        "The median duration of its latest complete jobs.",
        lambda entry: entry["usual_seconds"],
    ),
    "expect_every_seconds": ("Its `expect-every`.", lambda entry: entry["expect_every"]),
}


class PipelineMetrics:
    def __init__(self, overview: Overview, teams: Teams, is_primary: Callable[[], bool]) -> None:
        self.text = b""
        self.task = PeriodicTask("measuring", self.refresh, REFRESH_SECONDS, share=CPU_SHARE)
        self._overview = overview
        self._teams = teams
        self._is_primary = is_primary
        self._lock = threading.Lock()
        self._ended = defaultdict[str, Counter[State]](Counter)
        self._seconds = defaultdict[str, float](float)
        self._unknown: set[str] = set()

    def observe(self, job: Job, events: list[Event]) -> None:
        if not (name := pipeline_of(job)) or is_private(job.team, self._teams):
            return
        for state in (State(each.state or "") for each in events if each.kind == "job"):
            if state.ended:
                with self._lock:
                    self._ended[name][state] += 1
                    if state is State.COMPLETE:
                        self._seconds[name] += run_of(job, key_of(job)).seconds or 0.0

    def refresh(self) -> None:
        self.text = generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        entries = self._overview.entries()
        public = [each for each in entries if not is_private(each["team"], self._teams)]
        # The oldest are labelled, so that adding a pipeline ends no other's series.
        labelled = sorted(public, key=lambda each: each["created"])[:MAX_LABELLED]
        yield from self._counters(labelled)
        if not self._is_primary():
            return
        yield from _gauges(labelled)
        yield GaugeMetricFamily(
            "leader_pipelines_unlabelled",
            f"Pipelines that have no series, as they are past the limit of {MAX_LABELLED}.",
            len(public) - len(labelled),
        )
        yield GaugeMetricFamily(
            "leader_pipelines_measured_timestamp_seconds",
            "When the pipelines' gauges were last read from the store.",
            time.time(),
        )

    def _counters(self, entries: list[Json]) -> list[Metric]:
        jobs = CounterMetricFamily(
            "leader_pipeline_jobs", "Its jobs that have ended.", labels=(*LABELS, "state")
        )
        seconds = SummaryMetricFamily(
            "leader_pipeline_job_seconds", "How long its complete jobs took.", labels=LABELS
        )
        with self._lock:
            self._forget_all_but({each["name"] for each in entries})
            for entry in entries:
                ended = self._ended[entry["name"]]
                # Prometheus sees no increase in a counter that first appears with a value.
                for state in ENDS:
                    jobs.add_metric((*_labels(entry), state), ended[state])
                total = self._seconds[entry["name"]]
                seconds.add_metric(_labels(entry), ended[State.COMPLETE], total)
        return [jobs, seconds]

    def _forget_all_but(self, names: set[str]) -> None:
        """Drop the counts of names that were missing twice. One reading may predate a new pipeline."""
        unknown = self._ended.keys() - names
        for name in unknown & self._unknown:
            del self._ended[name]
            self._seconds.pop(name, None)
        self._unknown = unknown


def _gauges(entries: list[Json]) -> Iterator[Metric]:
    for name, (text, value_of) in GAUGES.items():
        family = GaugeMetricFamily(f"leader_pipeline_{name}", text, labels=LABELS)
        for entry in entries:
            if (value := value_of(entry)) is not None:
                family.add_metric(_labels(entry), value)
        yield family
    family = GaugeMetricFamily(
        "leader_pipeline_attention",
        "1 for each kind of need for a person.",
        labels=(*LABELS, "kind"),
    )
    for entry in entries:
        for kind in sorted({each["kind"] for each in entry["attention"]}):
            family.add_metric((*_labels(entry), kind), 1)
    yield family


def _labels(entry: Json) -> tuple[str, str]:
    return entry["name"], entry["team"] or ""
