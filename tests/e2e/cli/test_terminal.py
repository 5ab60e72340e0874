"""What a terminal of 80 columns shows, and what a shell is offered."""

import contextlib
import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios

import pyte
import pytest

from tests.support.user import LEADER, maki
from tests.support.waiting import until


class Terminal:
    def __init__(self, user, *arguments, **variables):
        self.screen, self.received = pyte.Screen(80, 40), b""
        self._stream = pyte.ByteStream(self.screen)
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 40, 80, 0, 0))
        env = {**user.env, "TERM": "xterm", "CI": "", "NO_COLOR": "", **variables}
        self.process = subprocess.Popen(
            [LEADER, *map(str, arguments)],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=env,
            process_group=0,
        )
        os.close(slave)

    def text(self):
        with contextlib.suppress(OSError):  # the command has ended
            while select.select([self._master], [], [], 0)[0] and (
                data := os.read(self._master, 65536)
            ):
                self.received += data
                self._stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def await_text(self, *parts):
        return until(lambda: all(part in (text := self.text()) for part in parts) and self.text())

    def finish(self, status):
        until(lambda: self.text() is None or self.process.poll() is not None)
        text = self.text()
        os.close(self._master)
        assert self.process.returncode == status, text
        return text


def test_the_live_view_shows_what_is_under_way_survives_escape_codes_and_leaves_a_summary(
    laptop, gate
):
    wrecking = r"printf '\033[2J\033[H\033[?1049h\033]0;title\007\033[32m10%%\r99%% done\n'"
    flow = [
        {"name": "first", "run": wrecking},
        {"name": "parts", "for-each": [0, 1, 2], "run": gate.wait("part$LEADER_ITEM")},
        {
            "name": "flaky",
            "needs": [],
            "attempts": 2,
            "run": f"test $LEADER_ATTEMPT = 2 && {gate.wait('flaky')}",
        },
        {"name": "ask", "needs": [], "approval": "Sure?"},
        {"name": "last", "needs": ["parts"], "run": "echo why; exit 3"},
    ]
    gate.open("part0")
    terminal = Terminal(laptop, "run", "--repo", laptop.job(maki(*flow)), "--new-job-id", "job")

    for each in (
        terminal,
        attached := (
            terminal.await_text("1/3") and Terminal(laptop, "attach", "job", NO_COLOR="1")
        ),
    ):
        live = each.await_text("1/3, 2 running", "attempt 2", "2/7, 3 running").splitlines()
        assert live[0].endswith("job job: started")
        assert "first | 99% done" in live
        assert any(line.startswith("◌ ask") and line.endswith("Sure?") for line in live)
        each.process.send_signal(signal.SIGTSTP)
        os.waitpid(each.process.pid, os.WUNTRACED)
        suspended = each.text()
        each.process.send_signal(signal.SIGCONT)
        assert "running" not in suspended
        each.await_text("2/7, 3 running")
    gate.open("part1", "part2", "flaky")
    laptop("approve", "job", "ask")

    for each in (terminal, attached):
        end = each.finish(1)
        assert "running" not in end
        assert "parts[" not in end
        assert "Critical path: " in end
        assert "last failed: exit code 3\n  | why\n\nTo go on: leader resume job" in end
        assert (each.screen.title, pyte.modes.DECAWM in each.screen.mode) == ("", True)
    assert b"\x1b[0m" in terminal.received
    assert b"\x1b[0m" not in attached.received


@pytest.mark.parametrize("variables", [{"CI": "true", "NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_in_ci_there_are_plain_lines(laptop, variables):
    terminal = Terminal(
        laptop, "run", "--repo", laptop.job(maki({"name": "a", "run": "sleep 0.3"})), **variables
    )

    assert "a: running" in terminal.finish(0)
    assert b"\x1b" not in terminal.received


def test_a_fan_outs_failures_are_shown_once_and_hide_no_other(laptop):
    flow = [
        {"name": "optional", "allow-failure": True, "run": "false"},
        {"name": "parts", "needs": [], "for-each": list(range(6)), "run": "false"},
        {"name": "other", "needs": [], "run": "exit 3"},
    ]

    end = Terminal(laptop, "run", "--repo", laptop.job(maki(*flow))).finish(1)

    explained = re.findall(r"^(\S+) failed", end, re.MULTILINE)
    assert explained == ["parts[0]", "other", "optional"]
    assert "6 failed alike: this one, parts[1] (1), " in end


def test_an_actions_use_is_measured_over_all_its_processes_and_set_beside_its_request(leader):
    hog = "python3 -c 'import time; x = b\"x\" * 60 * 2**20; time.sleep(2.5)'"
    busy = "python3 -c 'import time\nwhile time.process_time() < 0.3: pass'"
    leader.run(
        maki({"name": "a", "run": f"{hog} & {hog} & {busy}; wait", "resources": {"memory": "1Gi"}})
    )

    (attempt,) = leader.action("a")["attempts"]
    drawn = leader("status", "job", "--timeline").out

    assert 120 * 2**20 < attempt["peak_memory"] < 190 * 2**20
    assert attempt["cpu_seconds"] >= 0.3
    assert attempt["peak_cpu"] > 0
    assert "█" in drawn
    assert "Mi/1Gi" in drawn
    assert "a would suit resources: {memory: 256Mi}" in drawn


def test_a_shell_is_offered_job_ids_and_actions(laptop):
    laptop.run(maki({"name": "load", "run": "true"}, {"name": "$(lame)", "run": "true"}))

    def offers(line):
        words = {
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
            "_LEADER_COMPLETE": "bash_complete",
        }
        return [each.partition(",")[2] for each in laptop(env=words).out.split()]

    assert offers("leader status j") == ["job"]
    assert offers("leader logs job ") == ["load"]
    assert offers("leader resume job --from l") == ["load"]
    assert offers("leader logs other ") == []
    assert "_LEADER_COMPLETE=zsh_complete" in laptop("completion", "zsh").out
