"""What each service is sent, and that no address gets out."""

import json
import logging
import re

import pytest
import requests
from msgspec import structs

from leader.app.alerts.alert import Alert, AlertEvent
from leader.app.alerts.channels import Channels
from leader.config.settings import Settings
from leader.errors import BadInput
from tests.support.certificates import Certificates
from tests.support.receivers import http_receiver, smtp_receiver

HOSTILE = (
    "<!channel> <@U1> @everyone a@here <at>Team</at> <users/all> &lt;!here&gt;",
    "``` [click](http://example.com) <b>bold</b>\r\nBcc: other@example.com\u2028@all",
)
ALERT = Alert(
    event=AlertEvent.FAILED,
    subject="etl",
    incident="leader-1-etl-runs",
    title="etl has failed",
    facts=(f"Item: {HOSTILE[0]}",),
    log=(*HOSTILE, "KeyError: 7"),
    path="/jobs/etl-1",
)
LINK = "https://leader.example.com/jobs/etl-1"
CHATS = [
    "slack://T0000000/B0000000/abcdefghijklmnop",
    "slack://T0000000/B0000000/abcdefghijklmnop?blocks=yes",
    "workflows://127.0.0.1/abcdef/signature",
    f"discord://{'1' * 18}/{'t' * 64}",
    f"discord://{'1' * 18}/{'t' * 64}?format=markdown",
    "tgram://123456789:abcdefg_hijklmnop/100",
    f"mmost://127.0.0.1/{'a' * 26}",
    "gchat://workspace/key/token",
    "json://127.0.0.1/path",
]


def channels(text):
    variables = {"LEADER_CHANNELS": text, "LEADER_PUBLIC_URL": "https://leader.example.com/"}
    return Channels(Settings.gather({"home": "/nonexistent"}, variables))


def send(address, alert=ALERT):
    return channels(json.dumps({"c": address})).send("c", alert)


def texts_in(value):
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return "\n".join(map(texts_in, members))
    return str(value)


@pytest.fixture
def receiver(monkeypatch):
    """Gets every request, whichever service it is meant for."""
    real = requests.adapters.HTTPAdapter.send
    with http_receiver() as receiver:

        def to_loopback(adapter, request, **options):
            request.url = f"http://{receiver.host}/"
            return real(adapter, request, **{**options, "proxies": {}})

        monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", to_loopback)
        yield receiver


@pytest.mark.parametrize("address", CHATS)
def test_in_a_chat_a_users_text_mentions_nobody_and_marks_nothing_up(receiver, address):
    assert send(address) is None

    text = texts_in(receiver.accepted).replace("<b>etl has failed</b>", "etl has failed")
    text = text.replace(f"[Open in Leader]({LINK})", LINK)
    assert re.findall(r"<[!@/\w]|@\w|\]\(|\nBcc", text) == []
    assert text.count("```") in (0, 2)
    assert all(each in text for each in ("etl has failed", "everyone", "KeyError: 7", LINK))
    assert "mention" not in json.dumps(receiver.accepted)


def test_a_long_alert_fits_the_service_and_keeps_its_last_line_and_its_link(receiver):
    long = structs.replace(ALERT, facts=("@" * 500,) * 20, log=("x" * 500,) * 19 + ("the end",))

    assert send(CHATS[3], long) is None

    assert len(content := receiver.accepted[0]["content"]) <= 2000
    assert content.endswith(f"the end\n```\n{LINK}")


def test_a_recovery_resolves_the_incident_in_pagerduty(receiver):
    for event in (AlertEvent.FAILED, AlertEvent.RECOVERED):
        assert send("pagerduty://routing@key", structs.replace(ALERT, event=event)) is None

    assert [(each["event_action"], each["dedup_key"]) for each in receiver.accepted] == [
        ("trigger", ALERT.incident),
        ("resolve", ALERT.incident),
    ]
    assert receiver.accepted[0]["links"] == [{"href": LINK}]


def test_a_mail_is_plain_text_and_gets_no_header_from_a_log():
    with smtp_receiver() as smtp:
        assert send(smtp.address) is None
        assert send(f"{smtp.address}&format=html") is None
        smtp.answer = "451 try later"
        assert send(smtp.address) == "answers 451"

    plain, html = smtp.accepted
    assert (plain["Subject"], plain.get_content_type()) == ("etl has failed", "text/plain")
    assert HOSTILE[0] in plain.get_content()
    assert set(smtp.recipients) == {"team@example.com"} and not plain["Bcc"]
    assert "&lt;b&gt;bold" in html.get_body(["html"]).get_content()


def test_a_mail_goes_by_starttls_with_a_login(tmp_path, monkeypatch):
    certificates = Certificates(tmp_path, "127.0.0.1")
    with smtp_receiver(certificates, ("me@example.com", "p@ss/#")) as smtp:
        address = (
            f"mailtos://me%40example.com:%s@{smtp.host}?from=leader@example.com&to=team@example.com"
        )
        right, wrong = (address.replace("%s", each) for each in ("p%40ss%2F%23", "other"))
        assert send(right) == "has a certificate that can't be trusted"
        monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
        assert "535" in send(wrong)
        assert send(right) is None

    assert [mail["Subject"] for mail in smtp.accepted] == ["etl has failed"]


def test_a_problem_is_told_without_the_address(caplog):
    caplog.set_level(logging.WARNING)
    with http_receiver() as receiver:
        receiver.status = 503
        assert send(receiver.address, structs.replace(ALERT, log=("error=200",))) == "answers 503"

    assert send(receiver.address) == "can't be reached: the connection is refused"
    assert caplog.text == ""


@pytest.mark.parametrize(
    "text",
    [
        "slack://SECRET",
        "{slack://SECRET}",
        "{a:slack://SECRET}",
        "{slack://SECRET, slack://SECRET}",
        "a: [slack://SECRET]",
        "a: !SECRET x",
        "a: *SECRET",
        'a: "slack://SECRET',
        "a: SECRET",
        "a: nothing://SECRET",
        "a: slack://SECRET",
    ],
)
def test_a_bad_address_is_refused_and_not_quoted(text, caplog):
    with pytest.raises(BadInput, match=r"(?i)channels") as refusal:
        channels(text)

    assert "SECRET" not in str(refusal.value) + caplog.text
