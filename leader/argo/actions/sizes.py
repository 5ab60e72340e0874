"""Translates a container's requests and limits."""

import re
from typing import Any

from leader.argo.expressions import tags
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.fields import Fields, scalar_text

GPU, DISK = "nvidia.com/gpu", "ephemeral-storage"
# Leader and Kubernetes read these spellings alike.
_SAME = {
    "cpu": r"[0-9.]*[1-9][0-9.]*m?|.*\$\{\{.*",
    "memory": r"[0-9.]*[1-9][0-9.]*([KMGT]i|[MGT])|.*\$\{\{.*",
}


def translate(container: Fields, scope: Scope) -> tuple[Keys, Keys]:
    """Return the action's `resources`, and the rest, which is for its container in `pod`."""
    given = container.child("resources")
    requests, limits = (_amounts(given, key, scope) for key in ("requests", "limits"))
    # As in Kubernetes, a limit with no request is also the request.
    requests = {**{key: limits[key] for key in _SAME if key in limits}, **requests}
    own: Keys = {}
    for key, pattern in _SAME.items():
        request, limit = requests.get(key, ""), limits.get(key, "")
        if re.fullmatch(pattern, request):
            own[key] = _plain(requests.pop(key))
        if re.fullmatch(pattern, limit):
            del limits[key]
            if key == "cpu" or limit != request:
                own[f"{key}-limit"] = _plain(limit)
        elif key == "memory" and not limit:
            own["memory-limit"] = "none"
    if GPU in limits:
        own["gpu"] = _plain(limits.pop(GPU))
        requests.pop(GPU, None)
    if (
        re.fullmatch(_SAME["memory"], limits.get(DISK, ""))
        and requests.get(DISK, limits[DISK]) == limits[DISK]
    ):
        own["disk"] = limits.pop(DISK)
        requests.pop(DISK, None)
    rest = {"requests": requests, "limits": limits, **given.unread()}
    return own, {key: value for key, value in rest.items() if value}


def _amounts(resources: Fields, key: str, scope: Scope) -> dict[str, str]:
    with resources.translating(key):
        written = resources.child(key).unread()
        return {
            name: tags.render(scalar_text(each), scope.lookup) for name, each in written.items()
        }
    return {}


def _plain(amount: str) -> Any:
    return int(amount) if re.fullmatch(r"[1-9][0-9]{0,8}", amount) else amount
