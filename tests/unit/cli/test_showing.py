"""The timeline, suggested sizes, and windows on a log."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leader.cli.output.event_printer import EventPrinter
from leader.cli.output.log_lines import OutputLines
from leader.cli.output.terminal import OutputStream
from leader.cli.output.timeline import print_timeline
from leader.core.analysis.rightsizing import use_of
from leader.core.analysis.timeline import Timeline
from leader.core.model.plan import Resources
from leader.core.model.state import ActionStatus, Attempt, Event, Outcome, Reason, State, Usage
from leader.ports.storage import LogChunk
from leader.runtime.watch.sanitize import plain_line
from leader.server.web import log_search, log_window
from tests.support.jobs import SIZE, new_job, spec

GIB = 2**30


def ran(state, name, submitted, started, ended, **fields):
    number = len(state.attempts[name]) + 1
    times = {"asked": submitted, "submitted": submitted, "started": started, "ended": ended}
    outcome = ended and Outcome(Reason.EXIT, exit_code=0)
    state.put(
        Attempt(
            action=name,
            number=number,
            container=f"{name}{number}",
            outcome=outcome,
            **times,
            **{"size": SIZE, **fields},
        )
    )
    state.actions[name].state = State.COMPLETE if ended else State.RUNNING


def test_time_is_split_from_when_an_action_was_ready_and_the_path_follows_the_latest_need():
    specs = [
        spec("quick"),
        spec("slow"),
        spec("skipped", needs=("slow",)),
        spec("end", needs=("quick", "skipped")),
    ]
    state = new_job(specs)
    state.job.started, state.actions["skipped"].state = 100, State.SKIPPED
    ran(state, "quick", 101, 102, 103)
    ran(state, "slow", 101, 102, 104)
    ran(state, "slow", 106, 107, 110)
    ran(state, "end", 105, 111, 115, prestarted=True)
    timeline = Timeline(state)

    assert timeline.spans(state.actions["slow"]) == [
        ("waiting", 100, 101), ("starting", 101, 102), ("running", 102, 104),
        ("waiting", 104, 106), ("starting", 106, 107), ("running", 107, 110),
    ]  # fmt: skip
    assert timeline.spans(state.actions["end"]) == [("starting", 110, 111), ("running", 111, 115)]
    assert timeline.spans(state.actions["skipped"]) == []
    assert timeline.critical_path() == [("slow", 10), ("end", 5)]


def test_the_night_before_a_resume_is_shortened_and_is_not_an_actions_time(tmp_path):
    state, morning = new_job([spec("a"), spec("b", needs=("a",))]), 8 * 3600
    state.job.started, state.job.ended = 100, morning + 140
    ran(state, "a", 100, 100, 130)
    ran(state, "b", 130, 130, 140)
    ran(state, "b", morning + 100, morning + 100, morning + 140)

    with (tmp_path / "out").open("w") as file:
        print_timeline(OutputStream(file), state, list(state.actions.values()))

    _, a, b, *_, lull, _ = (tmp_path / "out").read_text().splitlines()
    assert a.count("█") > 20
    assert re.fullmatch("✓ b +█+·+┊·+█+ +40s", b)
    assert lull == "┊ 7h59m20s with nothing running, shortened"


def test_a_pause_before_a_resume_is_neither_on_the_path_nor_a_fan_outs_running_time():
    state = new_job([spec("each", for_each="[1, 2]")])
    state.job.started, state.job.pauses = 100, ((111, 1000),)
    (each := state.actions["each"]).children, each.state = 2, State.COMPLETE
    for name in ("each[0]", "each[1]"):
        state.add(ActionStatus(name=name, parent="each"))
        ran(state, name, 100, 100, 110)
    ran(state, "each[1]", 1001, 1001, 1004)

    assert Timeline(state).spans(each) == [
        ("running", 100, 110), ("waiting", 110, 1001), ("running", 1001, 1004),
    ]  # fmt: skip
    assert Timeline(state).critical_path() == [("each", 15)]


def test_a_long_chain_that_ran_nothing_needs_no_recursion():
    state = new_job([spec(str(n), needs=(str(n - 1),) * bool(n)) for n in range(3000)])

    assert Timeline(state).ready(state.actions["2999"]) == state.job.created


@pytest.mark.parametrize(
    ("asked", "memory", "cores", "seconds", "suggestion"),
    [
        (Resources(4000, 16 * GIB), GIB, 0.4, 60, "{cpu: 500m, memory: 1536Mi}"),
        (Resources(4000, 16 * GIB), 5 * GIB, 0.1, 1, None),
        (Resources(100, GIB), GIB * 0.95, 1.9, 60, "{cpu: 2, memory: 1536Mi}"),
        (Resources(100, GIB // 4), GIB // 100, 0.01, 60, None),
    ],
)
def test_a_size_is_suggested_only_where_use_and_request_are_far_apart(
    asked, memory, cores, seconds, suggestion
):
    state = new_job([spec("a")])
    usage = Usage(memory=int(memory), millicores=int(cores * 1000), cpu_seconds=cores * seconds)
    ran(state, "a", 1, 1, 1 + seconds, size=asked, usage=usage)

    assert use_of(state, state.actions["a"]).suggestion == suggestion


@given(
    st.lists(
        st.binary(max_size=3)
        | st.sampled_from([b"\x1b", b"\x1b[", b"\x1b]", b"\xc2\x9b", b"\r", b"2J"])
    )
)
def test_no_output_keeps_a_character_that_a_terminal_would_act_on(parts):
    shown = plain_line(b"".join(parts).replace(b"\n", b""))

    assert not any(
        letter != "\t" and (letter < " " or "\x7f" <= letter <= "\x9f") for letter in shown
    )


class Stored:
    def __init__(self, data):
        self.data = data

    def log_length(self, *_):
        return len(self.data)

    def read_log(self, action, attempt, offset):
        return (
            LogChunk(action, attempt, offset, self.data[offset : offset + 7])
            if offset < len(self.data)
            else None
        )


ATTEMPT = Attempt(action="a", number=1, container="a", size=SIZE, asked=0)
LOGS = st.lists(st.text("abX", max_size=9), max_size=30).map(
    lambda lines: "\n".join(lines).encode()
)


@given(LOGS)
def test_windows_tile_a_log_in_either_direction_and_a_search_finds_each_line_once(data):
    storage, lines = Stored(data), data.decode().removesuffix("\n").split("\n") if data else []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_window, "WINDOW_BYTES", 24)
        patch.setattr(log_window, "WINDOW_LINES", 4)
        patch.setattr(log_search, "BLOCK_BYTES", 24)
        patch.setattr(log_search, "MAX_MATCHES", 2)
        forward, backward, matches, start, end, on = [], [], [], 0, len(data), 0
        while start < len(data):
            found = log_window.window(storage, ATTEMPT, start=start, before=None)
            forward, start = forward + found["lines"], found["end"]
        while end > 0:
            found = log_window.window(storage, ATTEMPT, start=None, before=end)
            backward, end = found["lines"] + backward, found["start"]
        while on is not None:
            found = log_search.search(storage, ATTEMPT, "xA", on)
            matches, on = matches + found["matches"], found["next"]

    assert [text for _, text in forward] == lines
    assert backward == forward
    assert matches == [line for line in forward if "xa" in line[1].lower()]


def test_a_duration_is_the_same_from_times_that_a_server_has_cut_to_milliseconds(tmp_path):
    def printed(start, end):
        with (tmp_path / "out").open("w") as file:
            stream = OutputStream(file)
            printer = EventPrinter("job", stream, OutputLines(stream), events=True)
            printer.show(Event(seq=1, time=start, kind="job", state="running", message="started"))
            printer.show(Event(seq=2, time=end, kind="job", state="complete"))
        return re.search(r"complete in (\S+)", (tmp_path / "out").read_text())[1]

    assert printed(100.0009, 100.0551) == printed(100.000, 100.055) == "0.06s"
