"""Tests `leader shell`, on pipes and on a real pseudo-terminal."""

import contextlib
import fcntl
import os
import select
import signal
import struct
import subprocess
import termios

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.user import maki
from tests.support.waiting import until

SMALL = {"resources": {"cpu": "50m", "memory": "128Mi"}}
MAKE = {
    "name": "make",
    "run": "echo made > f; echo n=5 >> $LEADER_OUTPUTS",
    "artifacts": ["f"],
    **SMALL,
}
USE = {
    "name": "use",
    "run": "cat $LEADER_INPUTS/make/f note.txt missing-$N",
    "env": {"N": "${{ actions.make.outputs.n }}"},
    "artifacts": ["note.txt"],
    **SMALL,
}
FILES = {"note.txt": "first\n"}


class Terminal:
    def __init__(self, user, *arguments, env=None):
        self.master, slave = os.openpty()
        self.resize(24, 200)
        self.mode = termios.tcgetattr(self.master)
        self.seen = ""
        self.process = subprocess.Popen(
            [user.program, "shell", *arguments],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env={**user.env, "TERM": "xterm", **(env or {})},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # noqa: PLW1509
        )
        os.close(slave)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, text):
        """Reads up to a text, and forgets all before its end."""
        while text not in self.seen:
            data = b""
            with contextlib.suppress(OSError):
                if select.select([self.master], [], [], 20)[0]:
                    data = os.read(self.master, 65536)
            assert data, f"no {text!r} in {self.seen!r}"
            self.seen += data.decode(errors="replace")
        self.seen = self.seen.partition(text)[2]

    def type(self, keys, then):
        os.write(self.master, keys.encode())
        self.expect(then)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)


@pytest.fixture
def terminal():
    with contextlib.ExitStack() as stack:
        yield lambda *a, **k: stack.enter_context(contextlib.closing(Terminal(*a, **k)))


def piped(user, *arguments, data=b"", env=None):
    command = [user.program, "shell", *arguments]
    env = {**user.env, **(env or {})}
    return subprocess.run(
        command, input=data, capture_output=True, env=env, timeout=120, check=False
    )


def stored(user):
    return {path: path.read_bytes() for path in user.home.glob("storage/**/*") if path.is_file()}


def use_the_prompt(shell):
    shell.expect("cat $LEADER_INPUTS/make/f note.txt missing-$N")
    shell.expect("use $ ")
    shell.type("\x1b[A\r", "made\r\nfirst\r\n")
    shell.expect("missing-5")
    shell.expect("use $ ")
    shell.resize(31, 97)
    shell.type("until [ $(stty size | tr ' ' x) = 31x97 ]; do :; done; echo re''sized\r", "resized")
    shell.type("sh -c 'echo sle\"\"eps; exec sleep 600'\r", "sleeps")
    shell.type("\x03", "use $ ")


def test_a_terminal_has_the_attempt_and_changes_nothing(leader, terminal, request):
    image = {"image": request.getfixturevalue("services").busybox_image} if leader.in_images else {}
    leader.run(maki(MAKE, {**USE, **image}), files=FILES, expect=1)
    before = leader.status(), stored(leader)

    shell = terminal(leader, "job", "use")
    use_the_prompt(shell)
    assert not [each for each in leader("gc", "--json").json if each["tag"].startswith("shell-")]
    shell.type("echo x=1 >> $LEADER_OUTPUTS; sleep 600 & exit 7\r", "exit 7")

    assert shell.process.wait(60) == 7
    assert termios.tcgetattr(shell.master) == shell.mode
    assert (leader.status(), stored(leader)) == before


def test_pipes_carry_any_bytes_and_a_killed_terminal_leaves_nothing(leader):
    leader.run(maki({"name": "a", "run": "true", **SMALL}))
    data = os.urandom(3 * 2**20)

    done = piped(leader, "job", "a", "--", "sh", "-c", "cat; echo apart >&2; exit 9", data=data)
    assert (done.returncode, done.stdout == data) == (9, True), done.stderr
    assert done.stderr.endswith(b"apart\n")

    running = leader.start("shell", "job", "a", "--", "sh", "-c", "echo begun; sleep 600")
    running.await_text("begun")
    running.kill()  # the fixture looks for what is left


def test_it_finds_the_action_and_refuses_what_can_not_work(laptop, gate):
    laptop.env["KEY"] = "hush-hush"
    each = {
        "name": "each",
        "for-each": ["x", "y"],
        "flow": [{"name": "load", "run": "test $LEADER_ITEM = x", "attempts": 2, "workers": 1,
                  "secrets": {"KEY": "db/key"}}],
        "allow-failure": True,
    }  # fmt: skip
    slow = {"name": "slow", "run": f"echo kept > $LEADER_WORKSPACE/w; {gate.wait('slow')}"}
    late = {"name": "late", "command": ["echo", "${{ actions.slow.state }}"]}
    ask = {"name": "ask", "approval": "Go?"}
    definition = maki(MAKE, each, slow, late, USE, ask, workspace={"size": "1Gi"})
    folder = laptop.job(definition, FILES)
    running = laptop.start("run", "--repo", folder, "--new-job-id", "job")
    running.await_text("slow")
    gate.await_arrival("slow")

    def shell(action, script, *flags):
        return laptop("shell", "job", action, *flags, "--", "sh", "-c", script).out

    def refusal(*arguments):
        return laptop("shell", "job", *arguments, expect=2).err

    show = "echo $LEADER_ITEM $LEADER_ATTEMPT $KEY"
    assert shell("each[1]/load", show) == "y 2 hush-hush\n"
    assert shell("each[1]/load", show, "--attempt", "1") == "y 1 hush-hush\n"
    write = "cd $LEADER_WORKSPACE; cat w; echo $N $KEY; echo spoilt > w"
    assert shell("use", write) == "kept\n5\n"
    assert [path.read_text() for path in laptop.home.glob("workspaces/*/*/*/w")] == ["kept\n"]
    (folder / "note.txt").write_text("second\n")
    (folder / "maki.yml").write_text(definition.replace("test $LEADER_ITEM = x", "cat note.txt"))
    assert piped(laptop, "job", "each[1]/load", data=b"cat note.txt").stdout == b"first\n"
    assert shell("each[1]/load", "sh .leader/command.sh", "--reload") == "second\n"
    assert "name one in it, such as 'each[1]/load'" in refusal("each")
    assert "has no attempt 3: its last is 2" in refusal("each[1]/load", "--attempt", "3")
    assert "needs the result of slow, which is running" in refusal("late")
    assert "runs no command" in refusal("ask")
    assert "can't run 'nope'" in laptop("shell", "job", "make", "--", "nope", expect=127).err

    trapping = "trap 'exit 4' INT; echo begun; while :; do sleep 0.1; done"
    command = laptop.start("shell", "job", "slow", "--", "sh", "-c", trapping)
    command.await_text("begun")
    command.signal(signal.SIGINT)
    command.finish(4)
    laptop("cancel", "job")
    running.finish(130)
    laptop("gc", "--retention", "0s")


def test_an_action_in_a_unit_in_another_job_or_from_the_cache_has_its_dependencies(laptop, files):
    files.add_wheel("tool", "1.0")
    laptop("unit", "start", "u", "--cpu", "100m", "--memory", "200Mi")
    definition = maki(
        {"name": "py", "file": "a.py", "cache": True, "env": files.as_index},
        {"name": "hosted", "run": "true", "unit": "u"},
        {"name": "lib", "uses": "./lib", "with": {"word": "passed"}},
    )
    library = maki({"name": "in", "run": "true"}, params={"word": "own"})
    own = {
        "a.py": "",
        "deps/requirements.txt": "tool",
        "lib/maki.yml": library,
        "lib/f": "its own ",
    }
    folder = laptop.job(definition, own)
    for job in ("first", "job"):
        laptop("run", "--repo", folder, "--new-job-id", job)
    laptop("unit", "stop", "u")

    def shell(action, script):
        return laptop("shell", "job", action, "--", "sh", "-c", script).out

    assert laptop.action("py")["attempts"] == []
    assert shell("py", "python3 -c 'import tool; print(tool.VERSION)'") == "1.0\n"
    assert shell("hosted", "echo $LEADER_MEMORY") == f"{200 * 2**20}\n"
    assert shell("lib/in", "cat f; echo $PARAM_WORD") == "its own passed\n"


@pytest.mark.parametrize("leader", ["laptop", "direct"], indirect=True)
def test_it_has_the_requirements_as_the_job_installed_them(leader, files, terminal):
    files.add_wheel("tool", "1.0")
    action = {"name": "a", "run": "tool check; false", "requirements": ["tool"]}
    leader.run(maki({**action, "env": files.as_index}), expect=1)
    files.add_wheel("tool", "2.0")
    before = stored(leader)

    shell = terminal(leader, "job", "a")
    shell.expect("a $ ")
    shell.type("tool; exit\r", "tool 1.0")

    assert shell.process.wait(60) == 0
    assert stored(leader) == before


def test_a_pod_reads_the_workspace_and_ends_by_itself_for_gc_to_remove(direct, volumes):
    direct.set(orphan_timeout="4s")
    fails = {"name": "a", "run": "echo kept > $LEADER_WORKSPACE/w; false", **SMALL}
    direct.run(maki(fails, workspace={"size": "1Gi"}), expect=1)
    script = "cat $LEADER_WORKSPACE/w; rm /leader/shared/workspace/w; echo begun; sleep 600"
    running = direct.start("shell", "job", "a", "--", "sh", "-c", script)
    running.await_text("begun")
    running.await_text("Read-only file system")
    assert "kept" in running.printed

    # Without its watchdog, this is like a machine that has lost power.
    for pid in set(direct.processes()) - {running.process.pid}:
        direct.kill(pid)
    running.kill()

    until(lambda: {pod["status"]["phase"] for pod in direct.namespace.all("pods")} == {"Failed"})
    until(lambda: "shell" in {each["kind"] for each in direct("gc", "--json").json})
    for scratch in direct.folder.glob("tmp/*"):
        os.utime(scratch, (0, 0))  # `gc` spares a new one for a minute
    direct("gc", "--retention", "0s")


def test_a_server_checks_and_audits_a_shell(laptop, serve, terminal):
    server = serve(laptop, "--path-prefix", "/leader")
    mine, other = (server.new_token(name, "operator") for name in ("mine", "other"))
    server.await_end(server.submit(laptop.job(maki(MAKE, USE), FILES), id="job", token=mine))
    env = {"LEADER_SERVER": f"{server.url}/leader", "LEADER_TOKEN": mine}

    assert "job belongs to mine" in server("shell", "job", "use", token=other, expect=2).err
    assert "has no action 'nope'" in server("shell", "job", "nope", expect=2).err
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"ws{server.url.removeprefix('http')}/api/v1/jobs/job/shell", proxy=None)
    data = os.urandom(2 * 2**20)
    assert piped(laptop, "job", "use", "--", "cat", data=data, env=env).stdout == data
    shell = terminal(laptop, "job", "use", env=env)
    use_the_prompt(shell)
    server("token", "revoke", "mine")
    shell.expect("its token is no longer valid")

    entries = [e for e in server.call("GET", "/audit")[::-1] if e["verb"].startswith("job.shell")]
    assert [(e["actor"], e["verb"], e["detail"]) for e in entries] == [
        ("other", "job.shell", "refused"),
        ("mine", "job.shell", "like attempt 1 of use in job: cat"),
        ("mine", "job.shell.end", "use: exit status 0"),
        ("mine", "job.shell", "like attempt 1 of use in job: a shell"),
        ("mine", "job.shell.end", "use: its token is no longer valid"),
    ]
    running = server.start("shell", "job", "use", "--", "sh", "-c", "echo begun; sleep 600")
    running.await_text("begun")
    server.running.kill()
    assert "connection to the server was lost" in running.finish(3).err


def test_a_server_holds_a_shell_to_its_policy(laptop, serve):
    laptop.env["KEY"] = "hush-hush"
    laptop.run(maki({"name": "a", "run": "true", "secrets": {"KEY": "db/key"}}))
    server = serve(laptop, "--allowed-secrets", "other", "--shell-role", "admin")
    owner = server.new_token(laptop.status()["user"], "operator")

    assert "may not have the secret db/key" in server("shell", "job", "a", expect=2).err
    assert "its role is operator" in server("shell", "job", "a", token=owner, expect=2).err
