"""Writes pipelines as JSON, from their records, their summaries and the jobs that have not ended."""

import itertools
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from leader.app.access.rights import Visibility, may_send
from leader.app.alerts.alert import AlertEvent
from leader.app.alerts.status import ChannelStatus, ChannelStatuses, NotifiedJson, notified_json
from leader.app.alerts.subjects import Problem, Subjects, channels_for
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.history import History, Run, Summary, job_id, key_of, pipeline_of, run_of
from leader.app.pipelines.prerequisites import is_blocked
from leader.app.pipelines.record import Pipeline
from leader.app.schedules.cursor import Cursor, next_slot
from leader.core.model.plan import LateValue, Triggers
from leader.core.model.state import Job, State
from leader.ports.store import Store, WorkQueue
from leader.runtime.events import Json, timestamp
from leader.runtime.persistence.stored_jobs import read_jobs

RUN_ID = re.compile(r"(.+)-[0-9]{8}T[0-9]{6}Z(-[0-9a-f]+)?")
MAX_APPROVALS = 5


class PipelineViews:
    def __init__(self, store: Store, catalog: Catalog, history: History) -> None:
        self._store = store
        self._catalog = catalog
        self._history = history

    def listed(self, visibility: Visibility) -> list[Json]:
        pipelines = (each for _, each in sorted(self._catalog.all().items()))
        return self._shown(
            [each for each in pipelines if visibility.includes(each.team)], visibility
        )

    def one(self, pipeline: Pipeline, visibility: Visibility) -> Json:
        return self._shown([pipeline], visibility)[0]

    def several(self, pipelines: Sequence[Pipeline], visibility: Visibility) -> list[Json]:
        return self._shown(pipelines, visibility) if pipelines else []

    def runs(self, pipeline: Pipeline, limit: int, cursor: str | None) -> Json:
        """Return a page of a pipeline's history, latest slot first."""
        keys = [key for key in self._history.keys(pipeline.name) if not cursor or key < cursor]
        page = keys[::-1][:limit]
        runs = self._history.runs(pipeline.name, page).values()
        unended = self._unended({pipeline.name: list(runs)})[pipeline.name]
        return {
            "runs": [run_json(pipeline.name, run, unended.get(run.key)) for run in runs],
            "next": page[-1] if len(keys) > limit else None,
        }

    def _shown(self, wanted: Sequence[Pipeline], visibility: Visibility) -> list[Json]:
        pipelines, downstream = self._catalog.all(), defaultdict[str, list[str]](list)
        for name, each in sorted(pipelines.items()):
            for upstream in each.triggers.upstream:
                if visibility.includes(each.team) and upstream in self._catalog.seen_by(each.team):
                    downstream[upstream].append(name)
        summaries = self._history.summaries([each.name for each in wanted])
        unended = self._unended({name: each.recent for name, each in summaries.items()})
        statuses = ChannelStatuses(self._store).read()
        channels = {each.name: self._channels_of(each, statuses) for each in wanted}
        problems = Subjects(self._store).problems([each for each in wanted if each.notify])
        now = time.time()
        return [
            {
                **_record_json(each, now),
                "downstream": downstream[each.name],
                **_summary_json(each.name, summaries[each.name], unended[each.name]),
                "channels": channels[each.name],
                "attention": [
                    *_attention(
                        each,
                        self._catalog.seen_by(each.team),
                        summaries[each.name],
                        unended[each.name],
                    ),
                    *_late_without_alert(each, summaries[each.name], now),
                    *_of_alerts(problems.get(each.name), channels[each.name]),
                ],
            }
            for each in wanted
        ]

    def _channels_of(
        self, pipeline: Pipeline, statuses: dict[str, ChannelStatus] | None
    ) -> list[NotifiedJson]:
        """Describe the channels that a pipeline names. To it, another team's doesn't exist."""
        team, teams = pipeline.team, self._catalog.teams
        if statuses and pipeline.notify:
            statuses = {
                name: each for name, each in statuses.items() if may_send(team, name, teams)
            }
        return notified_json(pipeline.notify, statuses)

    def _unended(self, shown: Mapping[str, Sequence[Run]]) -> dict[str, dict[str, Job]]:
        """Read the running jobs of these pipelines, and of the queued the oldest and those shown."""
        ids = {job_id(name, run.key) for name, runs in shown.items() for run in runs}
        wanted, begun = [], set[str]()
        for queue in WorkQueue:
            for each in sorted(self._store.ids_in(queue)):
                if not (parts := RUN_ID.fullmatch(each)) or parts[1] not in shown:
                    continue
                if queue is WorkQueue.ACTIVE or each in ids or parts[1] not in begun:
                    wanted.append(each)
                begun.add(parts[1])
        found: dict[str, dict[str, Job]] = {name: {} for name in shown}
        for job, _ in read_jobs(self._store, wanted):
            if (name := pipeline_of(job)) and name in found:
                found[name][key_of(job)] = job
        return found


def _record_json(pipeline: Pipeline, now: float) -> Json:
    request, failure, unfetched = pipeline.request, pipeline.load_error, pipeline.fetch_error
    slots = () if pipeline.paused else (_upcoming(each, now) for each in pipeline.cursors)
    return {
        "name": pipeline.name,
        "repo": request.repo,
        "branch": request.branch,
        "path": request.path,
        "env": request.env,
        "params": request.params,
        "unit": request.unit,
        "owner": pipeline.owner,
        "team": pipeline.team,
        "paused": pipeline.paused,
        "created": timestamp(pipeline.created),
        "commit": pipeline.commit,
        "loaded": timestamp(pipeline.loaded),
        "load_error": failure
        and {
            "commit": failure.commit,
            "message": failure.message,
            "since": timestamp(failure.since),
        },
        "fetch_error": unfetched
        and {"message": unfetched.message, "since": timestamp(unfetched.since)},
        "triggers": _triggers_json(pipeline.triggers),
        "notify": [
            {"on": list(each.events), "to": list(each.channels)} for each in pipeline.notify
        ],
        "due": pipeline.due,
        "expect_every": pipeline.expect_every,
        "priority": pipeline.priority,
        "next_slot": timestamp(min(filter(None, slots), default=None)),
        "upstream": list(pipeline.triggers.upstream),
    }


def _upcoming(cursor: Cursor, now: float) -> float | None:
    # Only the primary replica has the latest cursor.
    if (slot := cursor.upcoming(now)) is None or slot > now:
        return slot
    # All of a minute's requests then ask the same, which is answered from memory.
    slot = next_slot(cursor.cron, cursor.timezone, now - now % 60)
    return slot if slot is None or slot > now else next_slot(cursor.cron, cursor.timezone, int(now))


def _triggers_json(on: Triggers) -> Json:
    def params(written: Mapping[str, LateValue]) -> dict[str, str]:
        return {name: value.template for name, value in written.items()}

    return {
        "schedule": [
            {
                "cron": each.cron,
                "timezone": each.timezone,
                "catch_up": each.catch_up,
                "in_order": each.in_order,
                "params": params(each.params),
            }
            for each in on.schedules
        ],
        "push": on.push and {"paths": list(on.push.paths), "params": params(on.push.params)},
        "after": on.after
        and {
            "pipelines": list(on.after.pipelines),
            "needs": "all" if on.after.needs_all else "any",
            "params": params(on.after.params),
        },
    }


def _summary_json(name: str, summary: Summary, unended: Mapping[str, Job]) -> Json:
    return {
        "usual_seconds": summary.usual_seconds,
        "last_completed": timestamp(summary.last_completed),
        "runs": [run_json(name, run, unended.get(run.key)) for run in summary.recent],
    }


def run_json(name: str, run: Run, job: Job | None) -> Json:
    run = run_of(job, run.key) if job else run
    return {
        "id": job_id(name, run.key),
        "state": run.state,
        "slot": timestamp(run.slot),
        "trigger": run.kind,
        "backfill": run.backfill,
        "partial": run.partial,
        "skipped": run.skipped,
        "commit": run.commit,
        "ended": timestamp(run.ended),
        "seconds": run.seconds,
        "message": job.message if job and not job.state.ended else run.failure,
    }


def _attention(
    pipeline: Pipeline,
    pipelines: Mapping[str, Pipeline],
    summary: Summary,
    unended: Mapping[str, Job],
) -> Iterator[Json]:
    """Yield what needs a person now."""

    def item(kind: str, message: str, job: str | None = None) -> Json:
        return {"kind": kind, "message": message, "job": job}

    if failure := pipeline.load_error:
        first = failure.message.partition("\n")[0]
        yield item("load-error", f"{failure.commit[:12]} doesn't load: {first}")
    if pipeline.fetch_error:
        yield item("fetch-error", pipeline.fetch_error.message)
    for name in (each for each in pipeline.triggers.upstream if each not in pipelines):
        yield item("no-upstream", f"it runs after {name}, and there is no such pipeline")
    last = next((run for run in summary.recent if run.state.ended and not run.skipped), None)
    if last and last.state is State.FAILED and last.key not in unended:
        yield item("failed", last.failure, job_id(pipeline.name, last.key))
    jobs = [job for job in unended.values() if not job.state.ended]
    for job in [each for each in jobs if each.open_questions][:MAX_APPROVALS]:
        names = ", ".join(job.open_questions.values())
        yield item("approval", f"{names} waits for an approval", job.id)
    for job in [each for each in jobs if is_blocked(each)][:1]:
        yield item("blocked", job.message, job.id)


def _late_without_alert(pipeline: Pipeline, summary: Summary, now: float) -> Iterator[Json]:
    """Yield the lateness of a pipeline whose `notify` tells nobody of it, so that no alert stores it."""
    if pipeline.paused or channels_for(pipeline.notify, AlertEvent.LATE):
        return
    start = max(pipeline.created, pipeline.resumed or 0.0)
    own = (run for run in summary.recent if not run.backfill and run.slot >= start)
    since_complete = itertools.takewhile(lambda run: not run.has_completed, own)
    unended = [run.slot for run in since_complete if not run.state.ended]
    silent = now - max(summary.last_completed or 0.0, start)
    if pipeline.due and unended and unended[-1] + pipeline.due <= now:
        yield _late(unended[-1])
    elif pipeline.expect_every and silent >= pipeline.expect_every:
        yield _late(None)


def _late(slot: float | None) -> Json:
    message = "no job has completed within `expect-every`"
    if slot is not None:
        message = f"the slot {timestamp(slot)} was not complete when it was due"
    return {"kind": "late", "message": message, "job": None}


def _of_alerts(problem: Problem | None, channels: Sequence[NotifiedJson]) -> Iterator[Json]:
    """Yield what the alerts add to that: a pipeline that is late, and channels that don't work."""
    if problem and not problem.has_failed:
        yield _late(problem.slot if problem.job else None)
    for each in channels:
        if each["problem"]:
            message = f"the channel {each['name']} {each['problem']}"
            yield {"kind": "channel", "message": message, "job": None}
