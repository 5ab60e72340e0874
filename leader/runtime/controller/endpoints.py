"""Tells the transport which executors run, from what the cluster says about their containers."""

from leader.core.model.facts import ContainerGone, ContainerPhase, ContainerSeen
from leader.ports.transport import Endpoint, Transport
from leader.runtime.controller.inbox import InboundHandler

# A container that is being deleted may still run, and still has its result to give.
RUNNING = (ContainerPhase.RUNNING, ContainerPhase.TERMINATING, ContainerPhase.UNKNOWN)


class EndpointTracker:
    def __init__(self, transport: Transport, handler: InboundHandler) -> None:
        self._transport = transport
        self._handler = handler
        # A name may have had several containers, and news of an earlier one may come late.
        self._live: dict[str, set[str]] = {}

    def take(self, fact: ContainerSeen | ContainerGone, *, in_unit: bool) -> None:
        if isinstance(fact, ContainerSeen) and not fact.status.stopped:
            name, phase = fact.container, fact.status.phase
            if fact.status.node and (phase in RUNNING or phase is ContainerPhase.STARTING):
                self._live.setdefault(name, set()).add(fact.uid)
                # For an attempt in a unit, the UID is the name of the unit's container.
                endpoint = Endpoint(
                    name, fact.uid if in_unit else name, self._handler.key_for(name)
                )
                self._transport.track(endpoint, running=phase in RUNNING)
        else:
            self._note_stopped(fact)

    def _note_stopped(self, fact: ContainerSeen | ContainerGone) -> None:
        if isinstance(fact, ContainerSeen) and fact.status.result:
            self._handler.report(fact.status.result.encode(errors="replace"), lambda: None)
        uids = self._live.get(fact.container, set())
        uids.discard(fact.uid or "")
        if not uids and self._live.pop(fact.container, None) is not None:
            self._transport.untrack(fact.container)
            self._handler.environments.note_stopped(fact.container)
