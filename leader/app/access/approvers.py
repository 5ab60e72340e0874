"""Decides who may answer an approval. With no `approvers`, that is the right to steer the job."""

from collections.abc import Callable

from leader.app.access.identity import ADMIN, Identity, SignIn, person_name
from leader.app.access.rights import Ownership, Right, Visibility, decide
from leader.core.model.formatting import first_few
from leader.core.model.job_state import JobState
from leader.core.model.plan import Approvers
from leader.core.model.state import Job
from leader.core.policies.restricted_approvals import starters_of

ME, ANYONE = "me", "anyone"
UNRESTRICTED = Approvers()
KINDS: dict[str, Callable[[Identity, str], bool]] = {
    "person": lambda who, name: who.sign_in is SignIn.OIDC and who.name == person_name(name),
    "token": lambda who, name: who.sign_in is SignIn.TOKEN and who.name == name,
    "group": lambda who, name: name in who.groups,
}


def without_server(login: str) -> Visibility:
    """Return who a command is that uses the store itself. It has every right, and no group."""
    return Visibility(Identity(name=login, role=ADMIN), {})


def approvers_of(state: JobState, name: str) -> Approvers:
    node = state.actions.get(name)
    approval = state.spec_of(node).approval if node else None
    return approval.approvers if approval else UNRESTRICTED


def why_not(caller: Visibility, job: Job, approvers: Approvers, *, approves: bool) -> str:
    """Return why someone may not give an answer, or empty text if they may."""
    who, right = caller.who, Right.READ if approvers.names else Right.OPERATE
    if decide(who, right, Ownership(job.user, job.team), caller.teams):
        owners = f"an operator of {job.team}" if job.team else job.user
        return f"{owners} or an admin can answer"
    if approvers.names and not any(_is_named(who, name) for name in approvers.names):
        return f"only {first_few(approvers.names, 10)} can answer"
    if approves and not approvers.allows_self and who.name in starters_of(job):
        return "whoever started or changed the job can't approve it"
    return ""


def waits_for(caller: Visibility, job: Job, whom: str | None) -> bool:
    """Tell whether a list of the jobs that wait, for `ME`, `ANYONE` or by default, has this one."""
    if whom == ANYONE:
        return True
    restricted = {key: rule for rule, keys in job.restricted_questions for key in keys}
    rules = {restricted.get(key, UNRESTRICTED) for key in job.open_questions}
    # Programs from before there were teams and people expect these questions, whatever their role.
    sees_all = whom is None and not caller.teams and caller.who.sign_in is SignIn.TOKEN
    if sees_all and UNRESTRICTED in rules:
        return True
    return any(not why_not(caller, job, rule, approves=True) for rule in rules)


def _is_named(who: Identity, name: str) -> bool:
    """Tell whether an entry of `approvers` means someone. With no kind before it, any kind will do."""
    kind, _, rest = name.partition(":")
    if rest and (matches := KINDS.get(kind.lower())):
        return matches(who, rest.strip())
    return any(matches(who, name) for matches in KINDS.values())
