"""Carries out what a user asks for one node of a job that runs."""

from leader.core.engine import reopening
from leader.core.engine.dag import DagScheduler
from leader.core.model.facts import InterventionRequested
from leader.core.model.state import Verb
from leader.core.model.transaction import Transaction
from leader.core.policies.interventions import plan_intervention
from leader.core.policies.rerun_plan import Refusal

# The job's record keeps this many refusals, for the commands that wait for an answer.
MAX_REFUSALS = 10


def handle(request: InterventionRequested, transaction: Transaction, dag: DagScheduler) -> None:
    """Take the job's next request. The count of requests is stored with its effect, so it has one only."""
    job, state = transaction.job, transaction.state
    if request.number != job.interventions + 1:
        return
    job.interventions = request.number
    try:
        if request.generation != job.generation:
            raise Refusal("the job ended before a leader read the request")
        rerun_plan = plan_intervention(state, request.action, request.intervention)
    except Refusal as refusal:
        refusals = [*job.refusals.items(), (request.number, str(refusal))]
        job.refusals = dict(refusals[-MAX_REFUSALS:])
        asked = f"{request.intervention.user} asked to {request.intervention.verb} {request.action}"
        transaction.warn(f"{asked}, but {refusal}")
        return
    reopening.apply(rerun_plan, transaction)
    node = state.actions[request.action]
    if rerun_plan.reset or rerun_plan.partially_reset:
        dag.take_on_again([*rerun_plan.reset, *rerun_plan.partially_reset])
    elif request.intervention.verb is Verb.RETRY:
        dag.runs.restart(node)
    else:
        dag.stop_one(node)
