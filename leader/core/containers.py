"""All of a job's containers: routes facts to live attempts, and removes what ended ones leave."""

from collections.abc import Callable

from leader.core.agenda import Agenda
from leader.core.briefing import Briefing
from leader.core.facts import ContainerCreated, ContainerFact, ContainerGone, ContainerSeen
from leader.core.ledger import Ledger
from leader.core.lifecycle import Lifecycle
from leader.core.names import container_name
from leader.core.orders import Remove
from leader.core.plan import Size
from leader.core.records import Attempt, Product


class Containers:
    def __init__(
        self,
        ledger: Ledger,
        agenda: Agenda,
        briefing: Briefing,
        *,
        on_end: Callable[[Attempt, Product | None], None],
        on_cleared: Callable[[Attempt], None],
    ) -> None:
        self.live: dict[str, Lifecycle] = {}
        # The names under which a container may exist, each with the UIDs seen there.
        self.present: dict[str, set[str]] = {}
        self._ledger = ledger
        self._agenda = agenda
        self._briefing = briefing
        self._on_end = on_end
        self._on_cleared = on_cleared
        self._attempts = {
            attempt.container: attempt
            for attempts in ledger.state.attempts.values()
            for attempt in attempts
        }

    def adopt(self) -> None:
        for attempt in self._attempts.values():
            if not attempt.outcome:
                self._follow(attempt, inherited=True)
            elif attempt.abandoned:
                self._ledger.order(Remove(attempt.container, attempt.uid))

    def launch(self, action: str, size: Size) -> None:
        ledger = self._ledger
        number = len(ledger.state.attempts[action]) + 1
        name = container_name(ledger.job.slug, action, number)
        attempt = Attempt(
            action=action,
            number=number,
            container=name,
            size=size,
            asked=ledger.now,
            commit=ledger.job.source.commit,
        )
        ledger.state.attempts[action].append(attempt)
        ledger.save_attempt(attempt)
        self._attempts[name] = attempt
        self._follow(attempt, inherited=False)

    def of_action(self, action: str) -> Lifecycle | None:
        """The live attempt whose result counts."""
        attempts = self._ledger.state.attempts[action]
        return (
            self.live.get(attempts[-1].container)
            if attempts and not attempts[-1].superseded
            else None
        )

    def handle(self, fact: ContainerFact) -> None:
        name = fact.container
        # A container that isn't on record may be a newer leader's, and is never touched.
        if not (attempt := self._attempts.get(name)):
            return
        if isinstance(fact, ContainerGone):
            self._forget(attempt, fact.uid)
        elif isinstance(fact, ContainerCreated | ContainerSeen):
            uids = self.present.setdefault(name, set())
            if attempt.outcome and fact.uid not in uids:
                self._ledger.order(Remove(name, fact.uid))
            uids.add(fact.uid)
        if lifecycle := self.live.get(name):
            lifecycle.handle(fact)

    def _follow(self, attempt: Attempt, *, inherited: bool) -> None:
        lifecycle = Lifecycle(attempt, self._ledger, self._agenda, self._briefing, self._ended)
        self.live[attempt.container] = lifecycle
        self.present[attempt.container] = {attempt.uid} if attempt.uid else set()
        lifecycle.begin(inherited=inherited)

    def _ended(self, attempt: Attempt, product: Product | None) -> None:
        name = attempt.container
        del self.live[name]
        if name in self.present:
            for uid in sorted(self.present[name]) or [""]:
                self._ledger.order(Remove(name, uid or None))
        if attempt.abandoned:
            self.present.pop(name, None)
        self._on_end(attempt, product)

    def _forget(self, attempt: Attempt, uid: str | None) -> None:
        uids = self.present.get(attempt.container, set())
        uids.discard(uid or "")
        if not uids and (attempt.uid or attempt.outcome):
            self.present.pop(attempt.container, None)
        if attempt.abandoned and uid == attempt.uid:
            attempt.abandoned = False
            self._ledger.save_attempt(attempt)
            self._on_cleared(attempt)
