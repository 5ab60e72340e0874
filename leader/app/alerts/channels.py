"""Finds a channel by its name, and sends an alert to it through Apprise.

An address is a secret. It stays in this module, and so does all that Apprise says about it.
"""

import logging
import re
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from leader.app.access.rights import may_send
from leader.app.alerts.alert import Alert, AlertEvent
from leader.app.alerts.text import Style, body_of
from leader.app.extra import needing_extra
from leader.config.settings import Settings
from leader.core.model.plan import Notification
from leader.definition.parsing.diagnostics import suggest
from leader.errors import BadInput

if TYPE_CHECKING:
    from apprise import NotifyBase

ANSWER_SECONDS = 10.0
UNKNOWN = "is not among the server's channels"
PAGERDUTY = "NotifyPagerDuty"
# These are the names of Apprise's plug-ins. Any other gets `Style.LINES`.
STYLES = {
    "NotifyEmail": Style.EXACT,
    PAGERDUTY: Style.EXACT,
    "NotifySlack": Style.CODE_BLOCK,
    "NotifyDiscord": Style.CODE_BLOCK,
    "NotifyMattermost": Style.CODE_BLOCK,
    "NotifyGoogleChat": Style.CODE_BLOCK,
    "NotifyRocketChat": Style.CODE_BLOCK,
    "NotifyZulip": Style.CODE_BLOCK,
    "NotifyWorkflows": Style.PARAGRAPHS,
}
TYPES = {
    AlertEvent.FAILED: "failure",
    AlertEvent.RECOVERED: "success",
    AlertEvent.APPROVAL: "info",
    AlertEvent.LATE: "warning",
    AlertEvent.TEST: "info",
}
# Apprise's log quotes addresses, so a problem is told in these words and never in its own.
PROBLEMS = {
    r"error=(\d{3})\b": r"answers \1",
    r"(?:Exception: .*?\(|refused: )([45]\d\d)[, ]": r"answers \1",
    r"CERTIFICATE_VERIFY_FAILED": "has a certificate that can't be trusted",
    r"STARTTLS extension not supported|WRONG_VERSION_NUMBER": "doesn't speak TLS",
    r"Connection refused": "can't be reached: the connection is refused",
    r"NameResolutionError|Name or service not known|name resolution": "has an unknown host",
    r"timed out": "doesn't answer in time",
    r"(?i)connection error": "can't be reached",
}

_said: ContextVar[list[str]] = ContextVar("said")


class Channels:
    def __init__(self, settings: Settings) -> None:
        """Check every address without contacting any, or raise `BadInput`."""
        self._addresses = settings.channels
        self._public_url = (settings.public_url or "").rstrip("/")
        self.services = {name: str(self._open(name).service_name) for name in self._addresses}
        """Names the service of each channel."""

    def send(self, name: str, alert: Alert) -> str | None:
        """Send an alert, and return what went wrong."""
        if name not in self.services:
            return UNKNOWN
        from apprise import Apprise, NotifyFormat

        service = self._open(name)
        plugin = type(service).__name__
        style = STYLES.get(plugin, Style.LINES)
        link = self._public_url and self._public_url + alert.path
        if plugin == PAGERDUTY:
            _set_incident(service, alert, link)
        limit = service.body_maxlen - len(alert.title) - 4
        body = body_of(alert, link, style, limit)
        # With a declared format, Apprise escapes the text for the service. With none, it turns
        # `<!channel>` into a mention, even where that is escaped already.
        body_format = NotifyFormat.TEXT
        if style in (Style.CODE_BLOCK, Style.PARAGRAPHS):
            body_format = service.resolve_format(NotifyFormat.MARKDOWN)
        _said.set(said := list[str]())
        sent = Apprise(service, asset=service.asset).notify(
            title=alert.title,
            body=body,
            notify_type=TYPES[alert.event],
            body_format=body_format,
        )
        return None if sent else _problem(said)

    def _open(self, name: str) -> "NotifyBase":
        with needing_extra():
            from apprise import Apprise, AppriseAsset

        logger = logging.getLogger("apprise")
        logger.addFilter(_keep_out_of_log)
        logger.setLevel(logging.DEBUG)
        asset = AppriseAsset(
            app_id="Leader",
            app_desc="Leader",
            app_url=self._public_url,
            image_url_mask="",
            image_url_logo="",
            # These keep the call in this thread, and out of a pool that a dead channel could fill.
            async_mode=False,
            service_timeout=0,
        )
        try:
            service = Apprise.instantiate(self._addresses[name], asset)
        except Exception:  # a plug-in's parser may raise anything, and quote the address
            service = None
        if service is None:
            raise BadInput(
                f"channels: Apprise can't use the address of {name}: "
                "check its scheme and its parts against https://appriseit.com/services/"
            )
        # A service that answers too late gets the message twice, and Apprise waits only 4 s.
        if service.socket_read_timeout == type(service).socket_read_timeout:
            service.socket_read_timeout = max(service.socket_read_timeout, ANSWER_SECONDS)
        return service


def unknown_channels(
    settings: Settings, notify: Sequence[Notification], team: str | None
) -> list[str]:
    """Return a warning for each channel that `notify` names and the team can't send to."""
    known = [name for name in settings.channels if may_send(team, name, settings.teams)]
    whose = f" for the team {team}" if team else ""
    named = dict.fromkeys(name for each in notify for name in each.channels)
    return [
        f"notify: the server has no channel {name}{whose}{suggest(name, known)}"
        for name in named
        if name not in known
    ]


def _keep_out_of_log(record: logging.LogRecord) -> bool:
    """Drop a line of Apprise's log, and pass it to the `send` that is under way in this thread."""
    _said.get([]).append(record.getMessage())
    return False


def _set_incident(service: Any, alert: Alert, link: str) -> None:
    """Have a problem open one incident in PagerDuty, and its recovery resolve that."""
    service.action = "map"
    service.dedup = service.dedup or alert.incident
    service.click = service.click or link


def _problem(said: list[str]) -> str:
    # The payload is logged too, and users' text in it must not pass for the cause.
    text = "\n".join(each for each in said if "Payload" not in each)
    for pattern, problem in PROBLEMS.items():
        if found := re.search(pattern, text):
            return found.expand(problem)
    return "doesn't accept the message"
