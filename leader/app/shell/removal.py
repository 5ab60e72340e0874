"""Removes a shell's container, and all that came with it."""

import contextlib
import queue
import time

from leader.bootstrap.backends import Backend
from leader.core.model.facts import CleanedUp, ContainerGone, DeletionAccepted
from leader.errors import Unavailable
from leader.ports.cluster import Cluster
from leader.ports.transport import JobAddress

REMOVAL_SECONDS = 20.0

Inbox = queue.SimpleQueue[object]


def remove_container(cluster: Cluster, inbox: Inbox, container: str, uid: str | None) -> str | None:
    """Remove the container of an open cluster that posts to `inbox`, and return any problem."""
    deadline = time.monotonic() + REMOVAL_SECONDS
    cluster.remove(container, uid)
    with contextlib.suppress(queue.Empty):
        while True:
            fact = inbox.get(timeout=max(deadline - time.monotonic(), 0))
            if isinstance(fact, CleanedUp):
                return fact.problem
            if isinstance(fact, ContainerGone | DeletionAccepted) and fact.container == container:
                container = ""
                cluster.clean_up()
    return f"its container has not gone within {REMOVAL_SECONDS:g} s"


def discard_queues(backend: Backend, slug: str) -> str | None:
    try:
        backend.transport.discard(JobAddress(slug, 1))
    except Unavailable as error:
        return str(error)
    return None
