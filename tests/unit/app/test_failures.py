"""The lines that explain a failure, and which failures are alike. The logs have the tools' real forms."""

import pytest
from msgspec import structs

from leader.app.failures.excerpt import excerpt_of
from leader.app.failures.grouping import MAX_LOGS, failures_among, grouped
from leader.app.failures.next_commands import resume_with_fix
from leader.core.model.state import Intervention, State, Verb
from leader.errors import Unavailable
from leader_executor.pod import SCRATCH
from tests.support.story import Story
from tests.support.views import run_for

NOISE = "".join(f"10:00:{n % 60:02} INFO closed {n}, with no error: ok\n" for n in range(300))
TRACEBACK = """Traceback (most recent call last):
  File "/home/containers/1b/job-5a/job-5a-load-1/job/./load.py", line 8, in load
    frame["email"]
    ~~~~~^^^^^^^^^
  File "/venv/lib/python3.13/site-packages/pandas/core/frame.py", line 4102, in __getitem__
    indexer = self.columns.get_loc(key)
KeyError: 'email'
"""
IGNORED = "Exception ignored in: <function Pool.__del__>\n" + TRACEBACK.replace("Key", "Type")
DBT = """\x1b[0m12:35:47  2 of 14 ERROR creating sql view model [\x1b[31mERROR\x1b[0m in 0.02s]
\x1b[0m12:35:47  3 of 14 SKIP relation main.z1 ....... [\x1b[33mSKIP\x1b[0m]
\x1b[0m12:35:47    Runtime Error in model orders (models/orders.sql)
  Binder Error: Referenced column "amout" not found in FROM clause!
  Candidate bindings: "amount"
\x1b[0m12:35:47
\x1b[0m12:35:47  Done. PASS=1 WARN=0 ERROR=1 SKIP=12 NO-OP=0 TOTAL=14
"""
PYTEST = f""">       assert sum([1, 2]) == 4
E       assert 3 == 4
test_x.py:3: AssertionError
{NOISE}FAILED test_x.py::test_a - assert 3 == 4
===== 1 failed, 1 passed in 0.10s =====
"""
JVM = (
    'Exception in thread "main" java.io.IOException: no route\n'
    + "\tat a.B.c(B.java:1)\n\tat a.B.d(B.java:2)\n" * 40
)
BARS = "".join(f"{n}%|███   | {n}/100 [00:01<00:02, 9.5it/s]\n" for n in range(100))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("log", "errors"),
    [
        (TRACEBACK + IGNORED, ["Traceback", 'File "load.py"', 'frame["email"]', "KeyError"]),
        (DBT, ["Runtime Error in model orders", "Binder Error", "Candidate bindings"]),
        (PYTEST, [">  ", "E  ", "test_x.py:3", "FAILED test_x.py", "===== 1 failed"]),
        (JVM, ["Exception in thread", "at a.B.c"]),
        ("ERROR:  no such table\nLINE 1: select\n", ["ERROR:  no such table", "LINE 1"]),
        ("a.c:1:2: error: no x\nmake: *** [all] Error 1\n", ["a.c:1:2: error"]),
        ("the connection was refused\n", ["the connection was refused"]),
    ],
)
def test_the_cause_is_found_above_pages_of_noise(log, errors, line_end):
    excerpt = excerpt_of((NOISE + log + BARS + NOISE).replace("\n", line_end).encode())

    assert len(excerpt.errors) == len(errors), excerpt.errors
    assert all(map(str.startswith, map(str.strip, excerpt.errors), errors)), excerpt.errors
    assert all(any(error in line for line in excerpt.lines) for error in excerpt.errors)
    assert "closed 299" in excerpt.lines[-1]
    assert len(excerpt.lines) < 20


def test_a_log_that_names_no_error_gives_its_last_lines_without_progress_bars():
    assert excerpt_of(f"one\n\ntwo\n{BARS}three".encode()).lines == ["one", "two", "three"]
    assert excerpt_of(NOISE.encode()).lines == NOISE.splitlines()[-10:]
    assert excerpt_of(b"").lines == []


def failed_fan_out(items, codes):
    story = Story.of(f"flow: [{{name: each, for-each: {items}}}]", parallelism=1000)
    for index, code in enumerate(codes):
        run_for(story, f"each[{index}]", 1, code)
    return story.state


def groups_of(state, read_tail):
    return grouped(failures_among(state, state.in_order()), read_tail)


def test_failures_are_alike_apart_from_items_numbers_times_and_paths():
    state = failed_fan_out(["a", "New York", "users", "x", "y", "z"], [1, 1, 1, 1, 2, 0])
    logs = [
        "10:00:01 Error: stg_a is not a table, in /tmp/k3/x.sql after 950ms",
        "11:30:59 Error: stg_New York is not a table, in /tmp/other/y.sql after 1.5s",
        "Error: the disk is full",
        "Error: stg_x is not a table, in ./x.sql after 12s",
        "Error: stg_y is not a table, in ./x.sql after 12s",
    ]

    groups = groups_of(state, lambda attempt: logs[int(attempt.action[5])].encode())

    assert [[each.item for each in group.alike] for group in groups] == [
        ["a", "New York", "x"],
        ["users"],
        ["y"],
    ]
    assert resume_with_fix(state) == "leader resume job --reload --keep-complete"


def test_a_large_fan_out_costs_few_logs_and_its_odd_one_is_found():
    state, read = failed_fan_out(list(range(200)), [1] * 200), []
    state.attempts["each[77]"][0].log_length = 10**6

    def read_tail(attempt):
        read.append(attempt)
        return b"Error: odd" if attempt.action == "each[77]" else b"Error: usual"

    usual, odd = groups_of(state, read_tail)

    assert len(read) == MAX_LOGS
    assert (len(usual.alike), usual.unread, odd.first.action) == (29, 170, "each[77]")
    assert resume_with_fix(state) == "leader resume job --reload"


def test_a_cause_is_shown_without_its_log_and_not_below_a_node_that_was_marked_complete():
    def unreachable(_):
        raise Unavailable("no storage")

    state = failed_fan_out(["a"], [3])
    assert [group.first.cause for group in groups_of(state, unreachable)] == ["exit code 3"]

    marked = Intervention(verb=Verb.MARK_COMPLETE, user="ada", time=0)
    state.add(structs.replace(state.actions["each"], state=State.COMPLETE, intervention=marked))
    assert groups_of(state, unreachable) == []


def test_a_traceback_from_a_pod_names_files_as_the_job_does():
    log = TRACEBACK.replace("/home/containers/1b/job-5a/job-5a-load-1", SCRATCH)

    assert '  File "load.py", line 8, in load' in excerpt_of(log.encode()).lines
