"""The promises, checked at each step against what really happens in the world."""

import copy
from collections import Counter

import msgspec

from leader.core.model.state import Reason, State, Verb
from leader.runtime.persistence import journal
from tests.simulation import steering
from tests.simulation.meaning import Meaning
from tests.simulation.resuming import Resumption
from tests.simulation.world import HARMLESS, promise


class Promises:
    def __init__(self, world, state):
        self.state = copy.deepcopy(state)
        self.misdelivered = set()
        """Holds the messages that went to a deposed leader, or were lost with a killed executor."""
        self.signals = {}
        self._world = world
        self._commands = {}
        self._delivered = set()
        self._spent = Counter()
        self._stale = {}
        """The commands that ran before a change to their action, or to something upstream."""
        self.meaning = Meaning(self.state, self._commands)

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
        promise(
            not state.job.state.ended or job.generation > state.job.generation,
            "an ended job changed",
        )
        for number, event in enumerate(changes.events, state.events + 1):
            promise(event.seq == number, "an event was lost or doubled")
        intervened, only_marked = self._check_reopening(process, changes, job)
        attempts = [each for each in changes.attempts if not each.standby]
        earlier = [state.attempts.get(a.action, [])[a.number - 1 : a.number] for a in attempts]
        for attempt in changes.attempts:
            promise(not (attempt.standby and attempt.nonce), "a go was given before its turn")
            before = state.standby.get(attempt.container)
            promise(not (before and before.outcome), "a discarded container was used")
        state.apply(changes)
        for attempt, before in zip(attempts, earlier, strict=True):
            if job.fault and attempt.nonce and not (before and before[0].nonce):
                path = state.path_up(state.actions[attempt.action])
                in_finally = any(state.spec_of(each).in_finally for each in path)
                promise(in_finally, "an action started after a fault")
            starts = attempt.nonce and not (before and before[0].nonce)
            if starts and not (attempt.stop_reason or attempt.superseded):
                steering.check_is_wanted(state, state.actions[attempt.action])
            self._check_attempt(attempt, before)
        for name, _ in intervened:
            steering.check_stale(state, name)
        for key in [key for key in self._spent if key[0] in changes.dropped]:
            del self._spent[key]
        live = state.live_attempts()
        self._check_workers(live)
        starved = any(each.waiting == "exceeded quota" for each in live)
        promise(not (starved and any(e.standby for e in live)), "a waiting pod starves an action")
        for action in changes.actions:
            if action.name not in only_marked:
                self._check_node(action)
        if job.state.ended:
            self._check_end()

    def _check_reopening(self, process, changes, job):
        """Returns the interventions in these changes, and the nodes that they only mark as stale."""
        state = self.state
        altered, process.altered = process.altered, None
        reopened = altered is not None or job.generation > state.job.generation
        options, process.options = process.options, None
        intervened, process.intervened = process.intervened, []
        may_change = self._reopen(altered or {}, options) if reopened and not intervened else set()
        intervened += steering.accepted(self.signals, state.job, job)
        completed = {
            e.action for e in changes.events if (e.kind, e.state) == ("action", "complete")
        }
        for name, verb in intervened:
            may_change |= self._intervene(name, verb, has_completed=name in completed)
        promise(not (reopened and job.fault), "a fault outlived a resume")
        state.job = job
        saved = {action.name: action for action in changes.actions}
        only_marked = {
            name
            for name, node in saved.items()
            if (before := state.actions.get(name))
            and node.stale
            and node == msgspec.structs.replace(before, stale=node.stale)
        }
        for name in {*changes.dropped, *saved} - only_marked:
            if (before := state.actions.get(name)) and before.state is State.COMPLETE:
                promise(
                    name in may_change or self._is_retried(before, saved),
                    "a complete action changed",
                )
        return intervened, only_marked

    def command_started(self, action, attempt, executor, start_message, inputs):
        self._world.note("START", action, attempt)
        state, running = self.state, [key for key, each in self._commands.items() if each.running]
        promise((action, attempt) not in self._commands, "an attempt started twice")
        promise(action not in dict(running), "two attempts of an action overlap")
        self._commands[action, attempt] = executor
        if start_message and self._attempt(action, attempt).superseded:
            return  # its go was on its way already, and it is being stopped
        promise(action in state.actions, "a command runs that is not on record")
        promise(state.actions[action].state is not State.COMPLETE, "a complete action ran again")
        if not state.spec_of(state.actions[action]).policy.rerun_if_lost:
            promise(not self._spent[action, "lost while running"], "rerun-if-lost did not hold")
        running = [key for key in running if not self._attempt(*key).abandoned]
        promise(len(running) < state.job.parallelism, "too many actions run at once")
        if start_message:
            counting = [key[0] for key in running if not self._attempt(*key).superseded]
            self.meaning.check_start(state.actions[action], start_message, inputs, counting)

    def result_delivered(self, action, attempt):
        if not self._attempt(action, attempt).outcome:
            self._delivered.add((action, attempt))

    def pod_deleted(self, pod):
        config = pod.executor_config
        if config.get("worker"):
            promise(self.state.workers[pod.name].retired, "a worker was deleted while in use")
            config = pod.executor and pod.executor.attempt
        if pod.executor and pod.executor.running:
            attempt = self._attempt(config["action"], config["attempt"])
            promise(
                attempt.stop_reason or attempt.outcome,
                "a running pod was deleted with no stored verdict",
            )

    def check_logs(self, storage):
        if not self.state.job.cleanup_incomplete:
            for key in sorted(self._delivered):
                if self._commands[key].result not in self.misdelivered:
                    promise(storage.log(*key) == self._commands[key].output, "a log is not whole")

    def _check_node(self, node):
        if node.state is State.RUNNING and self.state.kind_of(node) == "action":
            promise(not self.state.attempts[node.name][-1].outcome, "an idle action is running")
        if node.state is State.COMPLETE:
            self.meaning.check_complete(node)

    def _check_workers(self, live):
        state = self.state
        hosts = [each.worker or each.unit for each in live if each.worker or each.unit]
        promise(len(hosts) == len(set(hosts)), "two attempts share a host at once")
        kept = Counter(each.profile for each in state.workers.values() if not each.retired)
        for attempt in (each for each in live if each.worker and not each.superseded):
            limit = state.spec_of(state.actions[attempt.action]).policy.workers
            promise(kept[state.workers[attempt.worker].profile] <= limit, "too many workers")
        promise(not (kept and state.job.state.ended), "a worker outlived its job")

    def _attempt(self, action, number):
        attempts = self.state.attempts.get(action, [])
        promise(number <= len(attempts), "a command runs that is not on record")
        return attempts[number - 1]

    def _reopen(self, altered, options):
        """Returns the nodes that may run again although they are complete."""
        state = self.state
        only = options.filter.only if options else ()
        resumption = Resumption(state, {**altered, **dict.fromkeys(only, "from")})
        outdated = {name: len(state.attempts[name]) for name in resumption.outdated}
        if options and (options.keep_complete or only):
            self.meaning.keeps_stale_results = True
            if only:  # it leaves the earlier rounds of a loop as they are
                outdated = Resumption(state, altered).outdated & outdated.keys()
                outdated = {name: len(state.attempts[name]) for name in outdated}
        self._stale |= outdated
        self._spent.clear()
        return resumption.may_change

    def _intervene(self, name, verb, *, has_completed):
        """Returns the nodes that may run again although they are complete."""
        nodes = self.state.actions
        self.meaning.keeps_stale_results = True
        if verb is Verb.MARK_COMPLETE:
            self.meaning.marked.add(name)
        for key in list(self._spent):
            if key[0] == name or key[0] not in nodes or nodes[key[0]].state.ended:
                del self._spent[key]
        return steering.may_change(self.state, name, verb, has_completed=has_completed)

    def _is_retried(self, node, saved):
        """Tell whether a group around a node has failed, and is within its `attempts`."""
        around = list(self.state.path_up(node))[1:]
        return any(
            0 < saved.get(each.name, each).failures < self.state.spec_of(each).policy.attempts
            for each in around
        )

    def _check_attempt(self, attempt, before):
        key = (attempt.action, attempt.number)
        if before and before[0].nonce:
            promise(attempt.nonce == before[0].nonce, "a go was given twice")
        if before and before[0].outcome:
            promise(attempt.outcome == before[0].outcome, "a recorded result changed")
        elif attempt.outcome:
            self._check_outcome(attempt, self._commands.get(key))

    def _check_outcome(self, attempt, command):
        outcome, name = attempt.outcome, attempt.action
        promise(
            attempt.abandoned or not (command and command.running),
            "an attempt ended while its command ran",
        )
        if attempt.superseded or name not in self.state.actions:
            return
        spec = self.state.spec_of(self.state.actions[name])
        policy = spec.policy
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
            promise(
                not command.clean
                or set(self._world.injected) - HARMLESS
                or self._was_kept_back(command),
                "a command that ended in time has timed out",
            )
        if outcome.reason in (Reason.LOST, Reason.LAUNCH_FAILED):
            promise(
                set(self._world.injected) - HARMLESS
                or (command and command.result in self.misdelivered),
                "an outage or a leader's fault cost an attempt",
            )
            waited = (
                attempt.got_waiting_container
                and not attempt.nonce
                and outcome.reason is Reason.LOST
            )
            self._spent[name, "launches"] += not waited
            self._spent[name, "lost while running"] += command is not None
        elif outcome.reason is Reason.OOM and attempt.size.memory < (policy.grow_to or 0):
            pass
        elif spec.wait and outcome.reason is not Reason.OOM:
            self._spent[name, "launches"] = 0
        elif outcome.reason is not Reason.CANCELED:
            self._spent[name, "attempts"] += 1
        promise(self._spent[name, "attempts"] <= policy.attempts, "more attempts than allowed")
        promise(
            self._spent[name, "launches"] <= policy.relaunches + 1, "more relaunches than allowed"
        )

    def _was_kept_back(self, command):
        """Tell whether a broker gave the command's result to a deposed leader."""
        return command.result in self.misdelivered and not command.was_killed

    def _check_end(self):
        actions = self.state.actions
        promise(
            all(action.state.ended for action in actions.values()),
            "the job ended before its actions",
        )
        promise(not self.state.live_attempts(), "the job ended before its containers")
        for name, before in self._stale.items():
            if (action := actions.get(name)) and action.state is State.COMPLETE:
                anew = action.cached_from or action.children is not None
                if self.meaning.keeps_stale_results:
                    anew = anew or action.stale or name in self.meaning.marked
                promise(
                    anew or len(self.state.attempts[name]) > before, "an outdated result was kept"
                )
        self.meaning.check_end()
