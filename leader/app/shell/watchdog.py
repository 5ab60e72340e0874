"""Cleans up after a shell whose leader was killed, from a process of its own.

A shell's executor ends by itself then, but it has no right to delete its pod or its Secret. The
watchdog waits for the end of a pipe that only the leader holds, and imports Leader only after that.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def standing_by(clean_up: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Have a pickled function called once the block or this process ends, unless that is called off.

    The block calls it off with the function that it is given.
    """
    watchdog = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert watchdog.stdin

    def call_off() -> None:
        watchdog.kill()
        watchdog.wait()

    with watchdog.stdin:
        watchdog.stdin.write(pickle.dumps(clean_up))
        watchdog.stdin.flush()
        yield call_off


if __name__ == "__main__":
    pickle.loads(sys.stdin.buffer.read())()
    os._exit(0)
