"""Pipelines whose actions write to a file, and what that file and the alerts must show."""

import itertools
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from tests.support.user import maki

TICK, WINDOW, FLAKY = 6, 30, 10
# An alert may arrive again if its first arrival was this close to a kill.
SENDING_SECONDS = 1.5
RESULT = "${{ trigger.outputs.result }}"


def definition(ledger, check="true", *, before=(), **top):
    """Returns a job that notes its start with what it was given, and its success with its result."""
    script = f"""
    echo "start $LEADER_JOB_ID $PARAM_GIVEN" >> {ledger}
    sleep 0.3
    {check} || exit 1
    echo "result=$LEADER_JOB_ID#$LEADER_ATTEMPT" >> "$LEADER_OUTPUTS"
    echo "success $LEADER_JOB_ID $LEADER_JOB_ID#$LEADER_ATTEMPT" >> {ledger}
    """
    note = {"name": "note", "run": script, "resources": {"cpu": "10m", "memory": "32Mi"}}
    outputs = {"result": "${{ actions.note.outputs.result }}"}
    return maki(*before, note, params={"given": "-"}, outputs=outputs, **top)


def after(**which):
    return {"after": {**which, "params": {"given": RESULT}}}


def scheduled(ledger):
    """Returns the pipelines that the clock drives. None is listed after one that starts it."""

    def every(seconds, **more):
        return {"schedule": {"cron": f"*/{seconds} * * * * *", "catch-up": "all", **more}}

    # These are the slots whose seconds are 10, 30 and 50.
    fails = 'case "$LEADER_JOB_ID" in *[135]0Z) false;; esac'
    return {
        "next": definition(ledger, on=after(pipeline="tick")),
        "both": definition(ledger, on=after(all=["tock", "tick"])),
        "either": definition(ledger, on=after(any=["tock", "tick"])),
        "tock": definition(ledger, on=every(TICK)),
        "tick": definition(ledger, on=every(TICK, **{"in-order": True})),
        "window": definition(ledger, on={**every(WINDOW), **after(pipeline="tick")}),
        "flaky": definition(ledger, fails, on=every(FLAKY), due="3s", notify=[{"to": "team"}]),
    }


class Note(NamedTuple):
    line: int
    text: str


class Ledger:
    def __init__(self, lines):
        self.starts, self.successes = defaultdict(list), defaultdict(list)
        for number, (what, job, text) in enumerate(map(str.split, lines)):
            (self.starts if what == "start" else self.successes)[job].append(Note(number, text))

    def jobs(self, pipeline):
        return [
            job for job, notes in self.starts.items() if notes and job.startswith(f"{pipeline}-")
        ]

    def given(self, pipeline):
        return [note.text for job in self.jobs(pipeline) for note in self.starts[job]]

    def once(self, job):
        if (count := len(self.starts[job])) != 1:
            yield f"{job} started {count} times"

    def follows(self, job, upstream, *, needs=all, takes_result=True):
        """Checks that a job started once, after its upstream jobs, and with the result of one."""
        yield from self.once(job)
        for start in self.starts[job][:1]:
            done = [[n for n in self.successes[each] if n.line < start.line] for each in upstream]
            if not needs(done):
                yield f"{job} started before {', '.join(upstream)} had succeeded"
            elif takes_result and start.text not in [notes[-1].text for notes in done if notes]:
                yield f"{job} was given {start.text}"


def slots(seconds, since, until):
    return range((int(since) // seconds + 1) * seconds, int(until) + 1, seconds)


def job_id(pipeline, slot):
    return f"{pipeline}-{datetime.fromtimestamp(slot, UTC):%Y%m%dT%H%M%SZ}"


def slot_violations(ledger, since, until):
    """Checks every slot between the time that its pipeline was added and `until`."""
    ticks = slots(TICK, since["tick"], until)
    for slot in slots(TICK, since["tock"], until):
        yield from ledger.once(job_id("tock", slot))
    for slot in slots(FLAKY, since["flaky"], until):
        yield from ledger.once(job_id("flaky", slot))
    for slot in ticks:
        tick, tock = job_id("tick", slot), job_id("tock", slot)
        earlier = [job_id("tick", slot - TICK)] if slot - TICK in ticks else []
        yield from ledger.follows(tick, earlier, takes_result=False)
        yield from ledger.follows(job_id("next", slot), [tick])
        yield from ledger.follows(job_id("both", slot), [tock, tick])
        yield from ledger.follows(job_id("either", slot), [tock, tick], needs=any)
    for slot in slots(WINDOW, since["window"], until):
        yield from ledger.follows(job_id("window", slot), [job_id("tick", slot)])


def push_violations(ledger, first, pushed):
    """Checks that the jobs lead from the first commit to the last, each from the one before."""
    order = {commit: number for number, commit in enumerate([first, *pushed])}
    steps = sorted([order[each] for each in given.split("..")] for given in ledger.given("build"))
    reached = 0
    for before, commit in steps:
        if before != reached or commit <= before:
            yield f"a job built push {commit} after push {before}, where {reached} was the last"
        reached = commit
    if reached != len(pushed):
        yield f"push {len(pushed)} has no job"
    for job in ledger.jobs("build"):
        yield from ledger.follows(job.replace("build", "deploy"), [job])


def call_violations(ledger, answers):
    """Checks that each key has one job. `answers` has the ids that its calls were answered with."""
    counts = Counter(ledger.given("called"))
    for key, ids in answers.items():
        if counts[key] != 1 or len(ids) != 1:
            yield f"the call {key} started {counts[key]} times, and was answered with {sorted(ids)}"
    for job in ledger.jobs("called"):
        yield from ledger.follows(job.replace("called", "callback"), [job])


class Alerts:
    """Holds when each alert arrived, by its title and its job's slot. A digest is taken apart."""

    def __init__(self, messages):
        self.arrivals, self.unlisted = defaultdict(list), Counter()
        for arrived, message in messages:
            title, text = message["title"], message["message"]
            if digest := re.fullmatch(r"(\S+): \d+ (failures|runs are late).*", title):
                title = f"{digest[1]} {'has failed' if digest[2] == 'failures' else 'is late'}"
                shown = re.findall(r"^([-\d]+ [:\d]+) UTC: ", text, re.MULTILINE)
                self.unlisted[title] += sum(map(int, re.findall(r"^and (\d+) more", text, re.M)))
            else:
                shown = re.findall(r"^Slot: ([-\d]+ [:\d]+) UTC", text, re.MULTILINE)
            for slot in [datetime.fromisoformat(f"{each}Z").timestamp() for each in shown] or [
                None
            ]:
                self.arrivals[title, slot].append(arrived)

    def has(self, title):
        return any(each == title for each, _ in self.arrivals)

    def repeats(self):
        for alert, times in self.arrivals.items():
            yield from ((alert, *pair) for pair in itertools.pairwise(times))


def alert_violations(alerts, since, until, kills):
    """Checks that each slot that failed was told of, and that only a kill made an alert repeat."""
    failing = [slot for slot in slots(FLAKY, since["flaky"], until) if slot % 20 == 10]
    for title in ("flaky has failed", "flaky is late"):
        missing = [
            job_id("flaky", each) for each in failing if (title, each) not in alerts.arrivals
        ]
        if len(missing) > alerts.unlisted[title]:
            yield f"no alert '{title}' came for {', '.join(missing)}"
    for (title, slot), first, second in alerts.repeats():
        if not any(abs(first - killed) < SENDING_SECONDS for killed in kills):
            yield f"the alert '{title}' for {slot} came again after {second - first:.1f} s"
