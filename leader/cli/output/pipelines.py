"""Prints pipelines, and says what has started a job."""

import shlex
from collections.abc import Iterator

from leader.cli.output.tables import shown_time, table
from leader.cli.output.terminal import OutputStream, harmless
from leader.core.model.formatting import show_duration
from leader.runtime.events import Json

HEADING = ("NAME", "STATE", "TRIGGERS", "NEXT", "LAST JOB", "USUALLY", "")
MAX_REMARK = 80


def row(pipeline: Json) -> tuple[str, ...]:
    kinds = ", ".join(kind for kind, trigger in pipeline["triggers"].items() if trigger)
    last = "".join(f"{run['id']} {run['state']}" for run in pipeline["runs"][:1])
    remark = "".join(each["message"][:MAX_REMARK] for each in pipeline["attention"][:1])
    upcoming, usual = shown_time(pipeline["next_slot"]), _duration(pipeline["usual_seconds"])
    return pipeline["name"], _state(pipeline), kinds, upcoming, last, usual, remark


def print_pipeline(stream: OutputStream, pipeline: Json) -> None:
    stream.line(f"{pipeline['name']}: {_state(pipeline)}")
    stream.line("\n".join(f"  {harmless(line)}" for line in _details(pipeline)))
    if failure := pipeline["load_error"]:
        stream.line()
        stream.line(
            f"The head, {failure['commit'][:12]}, doesn't load, so the commit above is in force:"
        )
        stream.line("\n".join(f"  {harmless(line)}" for line in failure["message"].splitlines()))
    if needs := [each for each in pipeline["attention"] if each["kind"] != "load-error"]:
        stream.line()
        stream.line("Needs attention:")
        for each in needs:
            stream.line(harmless(f"  {': '.join(filter(None, (each['job'], each['message'])))}"))
    if pipeline["runs"]:
        stream.line()
        table(
            stream, ("JOB", "STATE", "TRIGGER", "TIME", ""), list(map(_run_row, pipeline["runs"]))
        )


def triggers_of(pipeline: Json) -> Iterator[str]:
    on = pipeline["triggers"]
    for each in on["schedule"]:
        order = ", in order" if each["in_order"] else ""
        yield f"on the schedule '{each['cron']}' in {each['timezone']}{order}"
    if push := on["push"]:
        yield f"on a push to {', '.join(push['paths'])}" if push["paths"] else "on a push"
    if after := on["after"]:
        yield f"after {(' and ' if after['needs'] == 'all' else ' or ').join(after['pipelines'])}"


def started_by(job: Json) -> str:
    """Say what has started a job of a pipeline or of a schedule."""
    trigger = job["trigger"]
    if not job["pipeline"]:
        cause = f"the schedule {job['schedule']}"
    elif trigger["kind"] == "push":
        cause = f"a push of {trigger['commit'][:12]}"
    elif trigger["kind"] == "after":
        cause = f"the end of {trigger['job'] or 'its upstream'}"
    elif trigger["kind"] == "call":
        cause = f"a call from {trigger['user']}"
    else:
        cause = f"the schedule '{trigger['cron']}'"
    within = f"of the pipeline {job['pipeline']}, " if job["pipeline"] else ""
    return f"{within}started by {cause}{', in a backfill' if trigger['backfill'] else ''}"


def _details(pipeline: Json) -> Iterator[str]:
    source = " ".join(
        filter(None, (pipeline["repo"], pipeline["path"].strip("."), pipeline["branch"]))
    )
    yield f"from {source} at {pipeline['commit'][:12]}, env {pipeline['env']}"
    if params := pipeline["params"]:
        from leader.app.inspection.credentials import masked_values

        pairs = masked_values(params).items()
        yield f"with {' '.join(f'{name}={shlex.quote(value)[:200]}' for name, value in pairs)}"
    team = f", of the team {pipeline['team']}" if pipeline["team"] else ""
    yield f"owned by {pipeline['owner']}{team}"
    yield from (
        f"runs {each}" for each in list(triggers_of(pipeline)) or ["only when it is called"]
    )
    if pipeline["downstream"]:
        yield f"is followed by {', '.join(pipeline['downstream'])}"
    for each in pipeline["notify"]:
        yield f"tells {', '.join(each['to'])} of: {', '.join(each['on'])}"
    if pipeline["due"]:
        yield f"is due {_duration(pipeline['due'])} after each slot"
    if pipeline["expect_every"]:
        yield f"is expected to complete every {_duration(pipeline['expect_every'])}"
    if pipeline["priority"]:
        yield f"has the priority {pipeline['priority']}"
    if pipeline["next_slot"]:
        yield f"runs next at {shown_time(pipeline['next_slot'])}"
    if pipeline["usual_seconds"] is not None:
        yield f"usually takes {_duration(pipeline['usual_seconds'])}"


def _run_row(run: Json) -> tuple[str, ...]:
    trigger = f"{run['trigger']} (backfill)" if run["backfill"] else run["trigger"]
    state = "skipped" if run["skipped"] else run["state"]
    return run["id"], state, trigger, _duration(run["seconds"]), run["message"].partition("\n")[0]


def _state(pipeline: Json) -> str:
    return "paused" if pipeline["paused"] else "active"


def _duration(seconds: float | None) -> str:
    return "" if seconds is None else show_duration(seconds)
