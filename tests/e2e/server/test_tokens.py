"""Tokens that expire, and the record of their last use."""

from tests.support.waiting import until


def test_a_token_expires_and_shows_when_it_was_last_used(laptop, serve):
    server = serve(laptop)
    lasting = server("token", "create", "ci", "--role", "viewer", "--expires", "90d", "--json").json
    brief = server("token", "create", "brief", "--role", "viewer", "--expires", "1ms").out.strip()
    wrong = server("token", "create", "x", "--role", "viewer", "--expires", "soon", expect=2)
    assert "expires: 'soon' is no duration" in wrong.err
    assert "the token brief expired at" in server("list", token=brief, expect=2).err

    def stored():
        return {each["name"]: each for each in laptop("token", "list", "--json").json}

    server.call("GET", "/me", token=lasting["token"])
    first = until(lambda: stored()["ci"]["last_used"])
    server.call("GET", "/me", token=lasting["token"])

    brief_now, ci_now = server.call("GET", "/tokens")
    assert (brief_now["expired"], brief_now["last_used"], ci_now["expired"]) == (True, None, False)
    assert lasting["created"] <= first < ci_now["last_used"] < ci_now["expires"]
    server.call("DELETE", "/tokens/ci")
    server.new_token("ci", "viewer")
    assert (stored()["ci"]["last_used"], stored()["ci"]["expires"]) == (None, None)
