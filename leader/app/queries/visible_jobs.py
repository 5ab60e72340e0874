"""Finds a job by its id as if the jobs that the caller may not see did not exist."""

import itertools

from leader.app.access.rights import Ownership, Visibility
from leader.errors import BadInput, Damaged
from leader.ports.store import Store, UnknownJob
from leader.runtime.persistence import journal
from leader.runtime.persistence.stored_jobs import JOBS_PER_READ, read_jobs


def find_job(store: Store, prefix: str, visibility: Visibility) -> tuple[str, Ownership]:
    """Return the id and the owners of the one visible job that an id, or its beginning, names."""
    if not journal.is_valid_id(prefix):
        raise UnknownJob(prefix)
    try:
        return prefix, _owners(store, prefix, visibility)
    except UnknownJob:
        job_id = _only_one(store, prefix, visibility)
    return job_id, _owners(store, job_id, visibility)


def _owners(store: Store, job_id: str, visibility: Visibility) -> Ownership:
    try:
        job = journal.decode_job(store.header(job_id))
    except Damaged:
        if visibility.includes_all_teams:
            raise
        raise UnknownJob(job_id) from None
    if not visibility.includes(job.team):
        raise UnknownJob(job_id)
    return Ownership(job.user, job.team)


def _only_one(store: Store, prefix: str, visibility: Visibility) -> str:
    ids, found = store.ids(prefix), set[str]()
    # A short prefix may begin the whole history, so the search ends once it is ambiguous.
    while len(found) <= journal.MAX_IDS_NAMED and (
        some := list(itertools.islice(ids, JOBS_PER_READ))
    ):
        teams = {job.id: job.team for job, _ in read_jobs(store, some)}
        found.update(job_id for job_id, team in teams.items() if visibility.includes(team))
        if visibility.includes_all_teams:
            found.update(job_id for job_id in some if job_id not in teams)
    if not found:
        raise UnknownJob(prefix)
    if len(found) > 1:
        named = sorted(found)[: journal.MAX_IDS_NAMED]
        count = len(found) if len(found) == len(named) else f"more than {len(named)}"
        raise BadInput(f"{prefix!r} begins {count} ids: {', '.join(named)}")
    return found.pop()
