"""Does what the manual says."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from leader.config.settings import Settings
from tests.docs.manual import PAGES, blocks
from tests.support import repos
from tests.support.lacking import unavailable
from tests.support.receivers import http_receiver
from tests.support.user import LEADER, Running, maki
from tests.support.waiting import until

AUTHOR = {
    f"GIT_{who}_{key}": "tests" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
}
SCRIPTS = {
    "parts.sh": "#!/bin/sh\necho '[1, 2]'",
    "clean.py": "import os; os.mkdir('out'); open('out/rows', 'w')",
    "load.sh": '#!/bin/sh\nls "$1"/*/out',
}


class Shell:
    """Each command has a process of its own, but `cd` and `export` last."""

    def __init__(self, user):
        self._user, self._lasting = user, []
        self._env = {**user.env, **AUTHOR, "PATH": f"{LEADER.parent}:{user.env['PATH']}"}

    def start(self, command):
        script = "\n".join(["set -e", *self._lasting, command])
        self._lasting += re.findall(r"(?:^|&& )((?:cd|export) [^&\n]*)", command)
        return Running(["bash", "-c", script], self._user.folder, self._env)

    def __call__(self, command, expect=0):
        running = self.start(command)
        assert running.process.wait(120) == expect, running.printed
        return running.printed


def assert_shows(printed, lines):
    for line in lines:
        assert re.search(re.escape(line).replace("…", ".*"), printed), printed


def follow(page, user, folder, before=lambda command: None):
    """Writes a page's files and types its commands. Returns the server that it has started."""
    shell = Shell(user)
    for kind, text in blocks(page, "yaml", "python", "console"):
        if kind != "console":
            name, _, continued = text.splitlines()[0].removeprefix("# ").partition(",")
            with (user.folder / folder / name).open("a" if continued else "w") as file:
                file.write(text)
            continue
        for command, *shown in (step.splitlines() for step in re.split(r"(?m)^\$ ", text)[1:]):
            if command.endswith("&"):
                server = shell.start("exec " + command.removesuffix("&"))
                continue
            before(command)
            fails = command.startswith("leader run") and "exit code" in "".join(shown)
            assert_shows(shell(command, expect=int(fails)), shown)
    return server


def test_the_page_on_debugging(laptop):
    def await_alert(command):
        if command.startswith("leader status"):
            until(lambda: receiver.accepted)

    with http_receiver() as receiver:
        laptop.set(channels=json.dumps({"data-alerts": receiver.address}))
        server = follow("docs/debugging.md", laptop, "orders", await_alert)
        until(lambda: len(receiver.accepted) > 1)
        server.process.terminate()
        server.finish()

    ((_, alert),) = blocks("docs/debugging.md", "text")
    failed, recovered = receiver.accepted
    assert_shows(f"{failed['title']}\n{failed['message']}", alert.splitlines())
    assert "recovered" in recovered["title"]


def test_the_tutorial(laptop):
    if not shutil.which("jq"):
        unavailable("the tutorial needs jq")

    def await_question(command):
        if " approve " in command:
            until(lambda: laptop.states("tuesday")["publish"] == "waiting")

    server = follow("docs/tutorial.md", laptop, "sales", await_question)

    for job, day in ("sales-20260201", "2026-01-31"), ("sales-20260202", "2026-02-01"):
        until(lambda job=job: laptop.states(job).get("publish") == "waiting")
        assert laptop.action("publish", job)["message"].count(day) == 1
    server.process.terminate()
    server.finish()
    for job in laptop("list", "--state", "running", "--json").json:
        laptop("cancel", job["id"])


def test_the_readmes_job(laptop):
    ((_, text),) = blocks("README.md", "yaml")
    folder = laptop.job(text, SCRIPTS)
    subprocess.run(["chmod", "+x", "parts.sh", "load.sh"], cwd=folder, check=True)

    assert laptop("run", "--repo", folder, env={"PGPASSWORD": "hunter22"}).out.count("| rows") == 2


def test_the_job_that_uses_another(laptop):
    for _, text in blocks("docs/composing.md", "yaml"):
        if path := re.match(r"# (.*/maki.yml)", text):
            repos.write(laptop.folder / "jobs", {path[1]: text})

    laptop("run", "--repo", "jobs", "--path", "nightly", "--new-job-id", "job")

    assert laptop.action("tell")["outputs"] == {"sent": "data - Loaded 42 rows"}


def test_the_calls_to_the_api(laptop, serve):
    (_, calls), *_ = blocks("docs/api.md", "sh")
    repo = laptop.folder / "etl"
    repos.commit(
        repo, {"maki.yml": maki({"name": "load", "run": "echo $PARAM_DAY"}, params={"day": ""})}
    )
    server = serve(laptop)
    laptop.set(server=server.url, token=server.token)

    printed = Shell(laptop)(
        calls.replace("https://example.com/etl.git", str(repo)).replace("etl-7f", "etl")
    )

    assert printed.endswith("2026-01-31\n")
    assert server.await_end("etl")["state"] == "complete"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page}-{number}")
        for page in sorted(PAGES.keys() - {"docs/tutorial.md", "docs/debugging.md", "README.md"})
        for number, (_, text) in enumerate(blocks(page, "yaml"))
        if not text.startswith(("# values", "# nightly/")) and page != "docs/argo.md"
    ],
)
def test_every_other_piece_of_yaml_is_valid(laptop, text):
    # PyYAML would take the key `on` for true.
    piece = yaml.safe_load(re.sub(r"(?<![\w-])on:", '"on":', text))
    if text.startswith("# leader.yml"):
        (path := laptop.folder / "leader.yml").write_text(text)
        settings = Settings.gather({"config": str(path)}, {})
        assert all(
            getattr(settings, name.replace("-", "_")) for name in piece.keys() - {"pod", "defaults"}
        )
        return
    first = {"name": "list", "run": "true"}
    if isinstance(piece, list):
        piece = {"flow": [first, *piece]}
    elif "pod" in piece:
        piece = {"flow": [first | piece]}
    named_files = re.findall(r"\w+\.(?:py|sh|sql)\b", text)
    folder = laptop.job(
        yaml.safe_dump({"params": {"region": "eu"}, "flow": [first], **piece}, sort_keys=False),
        dict.fromkeys([*named_files, "sql/query.sql"], ""),
    )

    assert laptop("validate", "--repo", folder, "--json").json["valid"]
