"""Drives the core one fact at a time."""

import msgspec

from leader.core.engine.job import JobStateMachine
from leader.core.model.effects import (
    CacheLookup,
    CleanUp,
    CreateContainer,
    DeleteContainer,
    FlushReports,
    SendStart,
)
from leader.core.model.facts import (
    CacheResult,
    CleanedUp,
    ContainerGone,
    ContainerPhase,
    ContainerSeen,
    ContainerStatus,
    HelloReceived,
    ReportsFlushed,
    ResultReceived,
)
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionFilter, ActionResult, Changes
from leader.core.scheduling.sizing import CacheContext
from tests.support.jobs import compiled, new_job, sizes_of

A = "job-a-1"


class Story:
    """Drives a machine, and stores its changes as a leader would."""

    def __init__(self, *specs, unit_pods=None, wanted=None, **plan):
        self.unit_pods = unit_pods or {}
        self.state = new_job(specs, **plan)
        self.state.job.filter = wanted or ActionFilter()
        self._first_plan = self.state.plan
        self.gos = {}
        self.now = 0.0
        self._journal = []
        self.resume()

    @classmethod
    def of(cls, definition, files=None, *, parallelism=10, wanted=None):
        plan = msgspec.structs.asdict(compiled(definition, files))
        return cls(*plan.pop("specs"), parallelism=parallelism, wanted=wanted, **plan)

    def resume(self, rerun_plan=None):
        self.state = JobState(self.state.job, self._first_plan)
        for entry in self._journal:
            self.state.apply(msgspec.json.decode(entry, type=Changes))
        sizes = sizes_of((rerun_plan or self.state).plan)
        sizes = msgspec.structs.replace(
            sizes, cache=CacheContext(self.unit_pods, built_in_frameworks=("shell",))
        )
        self._machine = JobStateMachine(self.state, sizes, self.now, rerun_plan)
        self.effects = []
        return self.tell()

    def tell(self, *facts):
        for fact in facts:
            self._machine.handle(fact, self.now)
        changes, effects = self._machine.advance(self.now)
        self._journal += [msgspec.json.encode(changes)] if changes else []
        self.effects += effects
        return effects

    def wait(self, seconds):
        self.now += seconds
        return self.tell()

    def drain(self):
        return self.tell(
            ReportsFlushed([o for o in self.effects if isinstance(o, FlushReports)][-1].number)
        )

    def answer_lookup(self, action, result=None):
        lookups = [each for each in self.effects if isinstance(each, CacheLookup)]
        key = [each.key for each in lookups if each.action == action][-1]
        return self.tell(CacheResult(action, key, result, result and "earlier"))

    def see(self, condition, name=A, **status):
        return self.tell(
            ContainerSeen(name, "uid", ContainerStatus(condition, node="n1", **status))
        )

    def start(self, name=A):
        self.see(ContainerPhase.RUNNING, name)
        return self.tell(HelloReceived(name, "uid", "nonce"))

    def end(self, code, name=A, **result):
        return self.tell(ResultReceived(name, "nonce", code, 0, **result))

    def finish(self, action, code=0, **result):
        """Takes an action's live attempt to its end, and has its container go."""
        name = self.state.attempts[action][-1].container
        (self.gos[action],) = (
            effect for effect in self.start(name) if isinstance(effect, SendStart)
        )
        return self.end(code, name, **result) + self.tell(ContainerGone(name, "uid"))

    def run_all(self, *, failing=(), outputs=None, archive=None):
        """Returns the actions that ran, once the job has ended."""
        ran = []
        while self.live or self._machine.next_time() == self.now:
            for action in self.live[:1]:
                keeps = self.state.spec_of(self.state.actions[action]).artifacts
                result = ActionResult(
                    outputs=(outputs or {}).get(action, {}), archive=archive if keeps else None
                )
                self.finish(action, int(action in failing), result=result)
                ran.append(action)
            self.tell()
        self.tell(
            *(
                ContainerGone(o.container, o.uid)
                for o in self.effects
                if isinstance(o, DeleteContainer)
            )
        )
        assert any(isinstance(each, CleanUp) for each in self.effects)
        self.tell(CleanedUp())
        return ran

    @property
    def live(self):
        return [each.action for each in sorted(self.state.live_attempts(), key=self._asked_at)]

    def _asked_at(self, attempt):
        asked = created(self.effects)
        return asked.index(attempt.container) if attempt.container in asked else -1

    @property
    def states(self):
        return {action.name: action.state for action in self.state.in_order()}

    @property
    def demands(self):
        return self._machine.demands

    @property
    def questions(self):
        return self._machine.questions

    @property
    def reasons(self):
        return [attempt.outcome and attempt.outcome.reason for attempt in self.state.attempts["a"]]

    @property
    def action(self):
        return self.state.actions["a"]


def created(effects):
    return [effect.container for effect in effects if isinstance(effect, CreateContainer)]
