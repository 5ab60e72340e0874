"""Works out what an attempt was given, from the job as it stood when the attempt was asked for.

A later resume may have changed the plan or the results upstream, so the journal is read only up to
that moment.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from leader.core.model.effects import SendStart
from leader.core.model.job_state import JobState
from leader.core.model.state import Attempt, Changes
from leader.core.templating.renderer import ActionRenderer
from leader.ports.store import Store
from leader.runtime.persistence import journal


class Launch(NamedTuple):
    state: JobState
    """Holds the plan and the nodes as they were then. Its `job` is the present record."""
    start: SendStart
    """Holds the command, the variables and the inputs. Its nonce is empty."""


def launch_of(store: Store, job_id: str, attempt: Attempt) -> Launch:
    header = store.header(job_id)
    entries = journal.read_entries(store, job_id, 0, header.length)
    changes = _up_to(attempt, (entry.changes for entry in entries))
    state = journal.replay_changes(journal.decode_job(header), changes)
    return Launch(state, ActionRenderer(state).start_message(structs.replace(attempt, nonce="")))


def _up_to(attempt: Attempt, entries: Iterator[Changes]) -> Iterator[Changes]:
    for changes in entries:
        yield changes
        if any(e.container == attempt.container and not e.standby for e in changes.attempts):
            return
