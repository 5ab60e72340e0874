"""Translates the schedule of a CronWorkflow."""

import re

from leader.argo.model.steps import Keys
from leader.argo.reading.fields import Fields

_POLICIES = {"Forbid": "skip", "Replace": "replace"}
_HISTORY = "a server keeps jobs for as long as its `retention` says"
_NOTES = {"successfulJobsHistoryLimit": _HISTORY, "failedJobsHistoryLimit": _HISTORY}


def translate(cron: Fields) -> Keys:
    zone = cron.text("timezone")
    # Argo starts the last missed run only within its deadline.
    catch_up = {"catch-up": "none"}
    if cron.text("startingDeadlineSeconds", "0") != "0":
        cron.note("startingDeadlineSeconds", "the latest missed slot runs, however late that is")
        catch_up = {}
    schedules = []
    for line in filter(None, [cron.text("schedule"), *cron.texts("schedules")]):
        prefix = re.match(r"\s*(?:CRON_)?TZ=(\S+)\s+", line)
        own_zone = prefix[1] if prefix else zone
        times = (
            line[prefix.end() if prefix else 0 :]
            .strip()
            .replace("?", "*")
            .replace("@midnight", "@daily")
        )
        schedules.append(
            {"cron": times, **({"timezone": own_zone} if own_zone else {}), **catch_up}
        )
    key = "on"
    if not schedules:
        cron.problem("schedules", "the CronWorkflow has none: add `on.schedule`")
    elif cron.flag("suspend"):
        cron.note("suspend", "the schedule is under `x-suspended`: rename that to `on` to start it")
        key = "x-suspended"
    else:
        cron.note("schedules", "a server runs the schedule once you have run `leader pipeline add`")
    keys: Keys = {
        key: {"schedule": schedules[0] if len(schedules) == 1 else schedules} if schedules else {}
    }
    if policy := _POLICIES.get(cron.text("concurrencyPolicy")):
        keys["concurrency"] = {"limit": 1, "policy": policy}
    cron.finish("workflowSpec", "workflowMetadata", "suspend", notes=_NOTES)
    return keys
