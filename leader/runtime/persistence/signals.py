"""Passes cancels, approvals and interventions to a job's leader through the store, even while it has none."""

from collections.abc import Iterator

import msgspec

from leader.core.engine.approvals import question_key
from leader.core.model.facts import ApprovalDecided, CancelRequested, InterventionRequested
from leader.core.model.state import ActionStatus, ApprovalDecision, Intervention, Job, State
from leader.errors import Canceled, Damaged
from leader.ports.store import Lease, Store

INTERVENTIONS_PER_READ = 10


def put_decision(
    store: Store, job: Job, action: ActionStatus, answer: ApprovalDecision
) -> ApprovalDecision:
    """Store a decision, and return the one that counts, which is the first."""
    return _decision(store.put_signal(job.id, question_key(action), msgspec.json.encode(answer)))


def request_cancel(store: Store, job: Job, *, force: bool) -> None:
    if force:
        store.put_signal(job.id, _force_key(job), b"force")
    store.request_cancel(job.id, job.generation)


def put_intervention(store: Store, job: Job, action: str, intervention: Intervention) -> int:
    """Store a request under the first number that is free, and return that number."""
    number = job.interventions
    while True:
        request = InterventionRequested(
            number=(number := number + 1),
            generation=job.generation,
            action=action,
            intervention=intervention,
        )
        signal = msgspec.json.encode(request)
        if store.put_signal(job.id, _intervention_key(number), signal) == signal:
            return number


def read(
    lease: Lease, job: Job, questions: list[str], *, with_requests: bool
) -> Iterator[ApprovalDecided | CancelRequested | InterventionRequested]:
    """Check the lease, and yield the cancel, the decisions and the next requests that are stored."""
    if lease.poll() >= job.generation:
        yield CancelRequested(force=is_forced(lease, job))
    if not (questions or with_requests):
        return
    numbers = range(job.interventions + 1, job.interventions + 1 + INTERVENTIONS_PER_READ)
    requests = [_intervention_key(number) for number in numbers]
    found = lease.signals([*questions, *requests])
    for question in filter(found.__contains__, questions):
        yield ApprovalDecided(question, _decision(found[question]))
    for key in filter(found.__contains__, requests):
        try:
            yield msgspec.json.decode(found[key], type=InterventionRequested)
        except ValueError as error:
            raise Damaged(f"a stored request is damaged: {error}") from None


def is_forced(lease: Lease, job: Job) -> bool:
    return bool(lease.signals([_force_key(job)]))


def is_canceled(store: Store, job: Job) -> bool:
    """Tell whether the job's latest generation is canceled, or has been asked to be."""
    if job.state is State.COMPLETE:
        return False
    return (
        job.state is State.CANCELED
        or job.canceling
        or store.cancel_generation(job.id) >= job.generation
    )


def refuse_if_canceled(store: Store, job: Job) -> None:
    """Raise `Canceled` if the job was canceled while a resume waited, since the newer request wins."""
    if is_canceled(store, job):
        raise Canceled(f"{job.id} was canceled while this resume waited, and stays canceled")


def _intervention_key(number: int) -> str:
    return f"intervention-{number}"


def _force_key(job: Job) -> str:
    return f"force-{job.generation}"


def _decision(signal: bytes) -> ApprovalDecision:
    try:
        return msgspec.json.decode(signal, type=ApprovalDecision)
    except ValueError as error:
        raise Damaged(f"a stored answer is damaged: {error}") from None
