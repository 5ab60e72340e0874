"""Single sign-on with a real provider, in Chromium, on two replicas behind a path prefix."""

import contextlib
import json
import re
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import urllib3
from playwright.sync_api import expect

from tests.support.lacking import unavailable
from tests.support.oidc.provider import SECRET, Provider, install, log_in, stay_on_this_machine
from tests.support.pages import press
from tests.support.servers.prefix_proxy import under_prefix
from tests.support.user import maki
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("browser")
SIGN_IN = "Sign in with single sign-on"


@pytest.fixture(scope="module")
def provider_script(tmp_path_factory):
    if not shutil.which("npm"):
        unavailable("the tests of single sign-on need Node.js and npm")
    return install(tmp_path_factory.mktemp("provider"))


@pytest.fixture
def site(laptop, serve, page, provider_script, tmp_path):
    """The proxy sends each request to the other replica."""
    stay_on_this_machine(page)
    with contextlib.ExitStack() as stack:
        urls = []
        url, _ = stack.enter_context(under_prefix(urls, "/leader", strip=False))
        provider = Provider(tmp_path, f"{url}/api/v1/oidc/callback")
        stack.enter_context(provider.running(provider_script))
        oidc = {
            "issuer": provider.issuer,
            "client-id": "leader",
            "auth-params": {"prompt": "consent"},
            "roles": {"platform": "admin", "data-eng": "operator", "staff": "viewer"},
            "refresh-interval": "1s",
            "outage-grace": "3s",
        }
        env = {
            "LEADER_OIDC": json.dumps(oidc),
            "LEADER_OIDC_CLIENT_SECRET": SECRET,
            "LEADER_TEAMS": "{data: {groups: [data-eng]}}",
        }
        flags = ("--public-url", url, "--path-prefix", "/leader", "--rate-limit", "10000")
        replicas = [serve(laptop, *flags, env=env) for _ in range(2)]
        urls += [each.url for each in replicas]
        yield SimpleNamespace(url=url, provider=provider, replicas=replicas, admin=replicas[0])


def sign_in(page, site, login, path="/"):
    page.context.clear_cookies()
    page.goto(site.url + path)
    page.get_by_role("link", name=SIGN_IN).click()
    log_in(page, login)
    page.wait_for_url(site.url + path)


def secret_in(page):
    (secret,) = (each["value"] for each in page.context.cookies() if each["value"][:4] == "lds_")
    return secret


def test_a_person_signs_in_has_the_rights_of_their_groups_and_loses_them(site, page, laptop):
    provider, (one, other) = site.provider, site.replicas
    provider.put("ada", "data-eng", "staff", email="Ada@Example.com")
    sign_in(page, site, "ada", "/units?x=1")
    expect(page.locator(".who")).to_contain_text("ada@example.com")
    secret = secret_in(page)

    def me(server=other):
        return server.request("GET", "/me", token=secret)

    assert me().json() == {
        "name": "ada@example.com", "role": "operator", "groups": ["data-eng", "staff"],
        "teams": ["data"], "sign_in": "oidc",
    }  # fmt: skip
    assert not any(secret.encode() in each.read_bytes() for each in laptop.home.glob("*.*"))

    # The provider revokes the grant if both replicas use one refresh token.
    with ThreadPoolExecutor(8) as pool:
        goal, seen = provider.refreshes + 2, set()
        until(
            lambda: (
                seen.update(each.status for each in pool.map(me, [one, other] * 4))
                or provider.refreshes >= goal
                or 401 in seen
            )
        )
    assert seen == {200}

    provider.set_down(True)
    until(lambda: any("can't be confirmed" in each.running.printed for each in site.replicas))
    until(lambda: me().status == 503)
    assert "tokens work meanwhile" in me().json()["message"]
    assert other.call("GET", "/me")["name"] == "admin"
    provider.set_down(False)
    until(lambda: me().status == 200)

    provider.put("ada", "staff")
    until(lambda: me().json()["role"] == "viewer")
    assert me(one).json()["teams"] == []

    provider.disable("ada")
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended", timeout=30_000)
    assert [me(each).status for each in site.replicas] == [401, 401]
    ended, started = one.call("GET", "/audit?verb=session")
    assert (started["actor"], started["verb"]) == ("ada@example.com", "session.start")
    assert (ended["actor"], ended["subject"]) == ("(provider)", started["subject"])


def test_refused_sign_ins_say_why_and_an_admin_reads_them_in_the_audit_log(site, page):
    provider = site.provider
    provider.put("bo", "guests")
    provider.put("cy", "platform", email_verified=False)
    provider.put("di", "platform")
    for login, cause in (("bo", "has no role on this server"), ("cy", "has not verified")):
        sign_in(page, site, login)
        expect(page.get_by_role("alert")).to_contain_text(cause)
    page.goto(f"{site.url}/api/v1/oidc/callback?state=0&code=0")
    expect(page.get_by_role("alert")).to_contain_text("was not started in this browser")
    for number in range(55):
        site.admin.new_token(f"t{number}", "viewer")

    sign_in(page, site, "di", "/audit")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(rows).to_have_count(7)
    page.get_by_label("Person or token").fill("BO@")
    expect(rows).to_have_text([re.compile("bo@example.com.*session.start.*refused")])

    secret = secret_in(page)
    press(page, "Sign out")
    expect(page.get_by_role("link", name=SIGN_IN)).to_be_visible()
    statuses = [each.request("GET", "/me", token=secret).status for each in site.replicas]
    assert statuses == [401, 401]
    start = urllib3.request("GET", f"{site.url}/api/v1/oidc/start?page=//a.invalid", redirect=False)
    assert "a.invalid" not in start.headers["set-cookie"]

    sign_in(page, site, "di")
    secret, server = secret_in(page), site.admin
    provider.set_down(True)
    until(lambda: server.request("GET", "/me", token=secret).status == 503)
    server.request("DELETE", "/pages/session", token=secret)
    provider.set_down(False)
    assert server.request("GET", "/me", token=secret).status == 401


def test_the_command_signs_in_and_its_streams_and_shells_end_with_the_session(
    site, page, laptop, gate
):
    site.provider.put("ada", "data-eng")
    env = {"LEADER_SERVER": ",".join(each.url for each in site.replicas)}
    login = laptop.start("login", env=env)
    login.await_text("confirm the code")
    page.goto(re.search(r"Open (\S+)", login.printed)[1])
    page.get_by_role("button", name="Continue").click()
    log_in(page, "ada")
    assert "Signed in as ada@example.com (operator in data)" in login.finish().out
    files = list((laptop.home / "logins").iterdir())
    assert [stat.S_IMODE(each.stat().st_mode) for each in files] == [0o600, 0o600]
    assert "needs a token" in laptop("list", env={"LEADER_SERVER": site.url}, expect=2).err

    job = laptop.job(maki({"name": "a", "run": "true"}, {"name": "b", "run": gate.wait("b")}))
    following = laptop.start("run", "--repo", job, "--name", "job", env=env)
    gate.await_arrival("b")
    shell = laptop.start("shell", "job", "a", "--", "sh", "-c", "echo in; sleep 300", env=env)
    shell.await_text("in\n")
    (listed,) = site.admin("session", "list", "--json").json
    assert (listed["name"], listed["client"]) == ("ada@example.com", "command")
    assert site.admin.job("job")["user"] == "ada@example.com"
    laptop("session", "list", env=env, expect=2)

    site.admin("session", "end", "Ada@example.com")

    assert "run `leader login`" in following.finish(2).err
    assert "its session has ended" in shell.finish(None).err
    assert laptop("logout", env=env).out == "ada@example.com is signed out\n"
    assert list((laptop.home / "logins").iterdir()) == []
    gate.open("b")
    assert site.admin.await_end("job")["state"] == "complete"
