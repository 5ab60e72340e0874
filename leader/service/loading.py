"""Fetches and checks a submitted job, which pins its commit."""

import shutil
import time

from leader.assembly import founding, keeping
from leader.assembly.home import Home, scratch_folder
from leader.assembly.settings import Settings
from leader.core.ledger import Ledger
from leader.core.records import Changes, Event, Placement, State
from leader.definition.load import Request, stored_presets
from leader.definition.maki import Occasion
from leader.errors import BadInput, LeaderError
from leader.runtime.claim import Claim
from leader.service import log
from leader.service.policy import Policy


def load(settings: Settings, policy: Policy, placement: Placement, claim: Claim) -> list[Event]:
    """What is wrong with the job or its repository fails it. Other trouble is raised."""
    job, asked = claim.state.job, claim.state.plan
    assert job.submission
    request = Request(
        repo=job.source.repo, ref=job.source.ref, path=job.source.path, env=job.source.env
    )
    occasion = Occasion(
        params=asked.params,
        presets=(*settings.presets(), *stored_presets(asked)),
        id_for=lambda _: job.id,
        user=job.user,
        slot=job.slot,
        previous_slot=job.previous_slot,
    )
    with scratch_folder() as scratch:
        try:
            policy.check_repo(request.repo)
            plan, bundle = founding.load_plan(settings, request, occasion, scratch)
            policy.check_plan(plan)
        except LeaderError as error:
            return refuse(claim, error)
        except Exception as error:  # a plug-in's, say. It would only come again
            log.bug("a job could not be loaded", error, job=job.id)
            return refuse(claim, BadInput(f"the job could not be loaded: {error!r}"))
        job.placement, job.parallelism = placement, founding.parallelism(settings)
        storage = keeping.job_storage(settings, job, leading=True)
        with keeping.using(storage.location):
            storage.put_bundle(bundle, plan.source.digest)
    # Another replica may be the one to lead it, and to tidy up.
    shutil.rmtree(Home(settings.home, job.installation).bundles / job.slug, ignore_errors=True)
    Ledger(claim.state, time.time()).set_plan(plan)
    job.name = job.name if job.submission.named else plan.name
    job.message = "waits for its turn" if plan.concurrency else "waits for a server to have room"
    return claim.save(Changes(plan=plan))


def refuse(claim: Claim, error: LeaderError) -> list[Event]:
    if submission := claim.state.job.submission:
        submission.refusal = error.exit_status
    return claim.end_unstarted(State.FAILED, str(error))
