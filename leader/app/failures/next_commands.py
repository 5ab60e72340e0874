"""Writes the commands that go on from a failure, quoted so that they can be pasted into a shell."""

import shlex

from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, State
from leader.core.model.steps import Kind


def shell_command(job_id: str, action: str) -> str:
    return shlex.join(["leader", "shell", job_id, action])


def resume_with_fix(state: JobState) -> str:
    """Return the resume that takes changed code, and doesn't run a fan-out's finished items again."""
    source = state.job.source
    is_pinned = bool(source.ref and source.commit and source.commit.startswith(source.ref.lower()))
    flags = ["--branch", "REF"] if is_pinned and not source.snapshot else ["--reload"]
    if any(_is_partly_complete(state, node) for node in state.actions.values()):
        flags.append("--keep-complete")
    return shlex.join(["leader", "resume", state.job.id, *flags])


def _is_partly_complete(state: JobState, node: ActionStatus) -> bool:
    if not node.children or node.state is State.COMPLETE or state.kind_of(node) is not Kind.FAN_OUT:
        return False
    return any(each.state is State.COMPLETE for each in state.children_of(node))
