"""The promises, checked at each step against what really happens in the world."""

import copy
from collections import Counter

from leader.core.records import Reason, State
from leader.runtime import journal
from tests.simulation.world import HARMLESS


class Broken(AssertionError):
    pass


def promise(kept, what):
    if not kept:
        raise Broken(what)


class Promises:
    def __init__(self, world, state):
        self.state = copy.deepcopy(state)
        self.misdelivered = set()
        """Messages that the broker gave to a leader that was, or came to be, deposed."""
        self._world = world
        self._steps = {step.name: step for step in state.plan.steps}
        self._commands = {}
        self._delivered = set()
        self._spent = Counter()

    def stored(self, process, entry, job):
        (changes,) = journal.decode_changes(entry)
        state = self.state
        for event in changes.events:
            self._world.note(
                process.name,
                event.kind,
                event.action or "",
                event.attempt or "",
                event.state,
                event.message,
            )
        promise(not state.job.state.ended or job.round > state.job.round, "an ended job changed")
        for number, event in enumerate(changes.events, state.events + 1):
            promise(event.seq == number, "an event was lost or doubled")
        if job.round > state.job.round:
            self._spent.clear()
        state.job = job
        for action in changes.actions:
            promise(
                state.actions[action.name].state is not State.COMPLETE or self._rearmed(action),
                "a complete action changed",
            )
        for attempt in changes.attempts:
            self._check_attempt(attempt)
        state.apply(changes)
        for action in changes.actions:
            if action.state is State.COMPLETE:
                command = self._commands.get((action.name, len(state.attempts[action.name])))
                promise(
                    command and not command.running and command.clean and command.code == 0,
                    "an action is complete without a success",
                )
        if job.state.ended:
            self._check_end()

    def command_started(self, action, attempt, executor):
        self._world.note("START", action, attempt)
        step, actions = self._steps[action], self.state.actions
        running = [key for key, command in self._commands.items() if command.running]
        promise((action, attempt) not in self._commands, "an attempt started twice")
        promise(action not in dict(running), "two attempts of an action overlap")
        promise(actions[action].state is not State.COMPLETE, "a complete action ran again")
        promise(
            all(actions[need].state is State.COMPLETE for need in step.needs),
            "an action ran before its needs",
        )
        promise(
            not step.handles or actions[step.handles].state is State.FAILED,
            "an error action ran with no failure",
        )
        if not step.policy.rerun_if_lost:
            promise(not self._spent[action, "lost while running"], "rerun-if-lost did not hold")
        abandoned = sum(each[-1].abandoned for each in self.state.attempts.values() if each)
        promise(
            len(running) - abandoned < self.state.job.parallelism, "too many actions run at once"
        )
        self._commands[action, attempt] = executor

    def result_delivered(self, action, attempt):
        if not self._attempt(action, attempt).outcome:
            self._delivered.add((action, attempt))

    def pod_deleted(self, pod):
        if pod.executor and pod.executor.running:
            attempt = self._attempt(pod.boot["action"], pod.boot["attempt"])
            promise(
                attempt.verdict or attempt.outcome,
                "a running pod was deleted with no stored verdict",
            )

    def check_logs(self, storage):
        if not self.state.job.untidy:
            for key in sorted(self._delivered):
                if self._commands[key].result not in self.misdelivered:
                    promise(storage.log(*key) == self._commands[key].output, "a log is not whole")

    def _attempt(self, action, number):
        attempts = self.state.attempts[action]
        promise(number <= len(attempts), "a command runs that is not on record")
        return attempts[number - 1]

    def _rearmed(self, action):
        handled = self._steps[action.name].handles
        return (
            handled
            and self.state.actions[handled].state is State.FAILED
            and self.state.job.round > 1
        )

    def _check_attempt(self, attempt):
        key = (attempt.action, attempt.number)
        before = self.state.attempts[attempt.action][attempt.number - 1 : attempt.number]
        if before and before[0].nonce:
            promise(attempt.nonce == before[0].nonce, "a go was given twice")
        if before and before[0].outcome:
            promise(attempt.outcome == before[0].outcome, "a recorded result changed")
        elif attempt.outcome:
            self._check_outcome(attempt, self._commands.get(key))

    def _check_outcome(self, attempt, command):
        outcome, name, policy = attempt.outcome, attempt.action, self._steps[attempt.action].policy
        promise(
            attempt.abandoned or not (command and command.running),
            "an attempt ended while its command ran",
        )
        # A deposed leader can keep a report from its successor, and a cancel doesn't wait for one.
        heard = (
            name,
            attempt.number,
        ) in self._delivered and command.result not in self.misdelivered
        if heard and command.clean and not self.state.job.canceling and not attempt.abandoned:
            promise(
                (outcome.reason, outcome.exit_code) == (Reason.EXIT, command.code),
                "a delivered result was lost",
            )
        if outcome.reason is Reason.TIMEOUT:
            promise(
                command and self._world.now - command.started_at >= policy.timeout - 1e-6,
                "a command timed out before its time",
            )
        if outcome.reason in (Reason.LOST, Reason.LAUNCH_FAILED):
            promise(
                set(self._world.injected) - HARMLESS,
                "an outage or a leader's fault cost an attempt",
            )
            self._spent[name, "launches"] += 1
            self._spent[name, "lost while running"] += command is not None
        elif outcome.reason is not Reason.CANCELED:
            self._spent[name, "attempts"] += 1
        promise(self._spent[name, "attempts"] <= policy.attempts, "more attempts than allowed")
        promise(
            self._spent[name, "launches"] <= policy.relaunches + 1, "more relaunches than allowed"
        )

    def _check_end(self):
        job, actions = self.state.job, self.state.actions
        promise(
            all(action.state.ended for action in actions.values()),
            "the job ended before its actions",
        )
        ordinary = [actions[name] for name, step in self._steps.items() if not step.handles]
        complete = all(action.state is State.COMPLETE for action in ordinary)
        promise(complete == (job.state is State.COMPLETE), "the job's result is not its actions'")
        for step in self._steps.values():
            if step.handles and actions[step.handles].state is State.FAILED and not job.canceling:
                promise(self.state.attempts[step.name], "an error action did not run")
