"""Translates a call of a template, in place or through a library."""

from leader.argo.flows import calling, inline, libraries
from leader.argo.flows.calling import Call
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Body
from leader.argo.report import Untranslatable

MAX_CALLS = 5000
MAX_DEPTH = 20


def translate(call: Call, scope: Scope) -> Body:
    workflow, template = scope.workflow, call.template
    workflow.calls += 1
    try:
        if any(each.data is template.data for each in scope.callers):
            raise Untranslatable(
                f"{template.name} calls itself, which is translated only as the last step of a "
                "template without outputs, and with a `when`: write it with `repeat`"
            )
        if workflow.calls > MAX_CALLS or len(scope.callers) > MAX_DEPTH:
            too_large = (
                f"the workflow has over {MAX_CALLS} steps, or is over {MAX_DEPTH} deep: split it"
            )
            raise Untranslatable(too_large, workflow.document.place)
        kind = libraries if libraries.is_shared(call, scope) else inline
        body: Body = kind.translate(call, scope, translate)
        return body
    except Untranslatable as error:
        workflow.report.problem(error.place or template.data.place, str(error))
        return calling.unknown()
