"""The leader's handle on its agent."""

import contextlib
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import leader_executor
from leader_executor import lean

START = "import sys; sys.path.append(sys.argv[1]); from leader_executor.agent import main; main()"


class AgentProcess:
    def __init__(
        self,
        env: dict[str, str],
        on_answer: Callable[[str, str, str], None],
        on_exit: Callable[[], None],
    ) -> None:
        packages = Path(leader_executor.__file__).parent.parent
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", START, packages],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=env,
            start_new_session=True,
        )
        self._reader = threading.Thread(
            target=self._read, args=(on_answer, on_exit), name="leader-agent", daemon=True
        )
        self._reader.start()

    def start(self, boot: dict[str, Any]) -> None:
        self._request(boot)

    def stop(self, container: str) -> None:
        self._request(container)

    def _request(self, request: object) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # `on_exit` tells
            self._process.stdin.write(lean.dumps(request) + b"\n")
            self._process.stdin.flush()

    def close(self, *, wait: bool) -> None:
        """The agent ends with its last executor."""
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        if wait:
            self._reader.join(2)

    def _read(
        self, on_answer: Callable[[str, str, str], None], on_exit: Callable[[], None]
    ) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as answers:
            for line in answers:
                on_answer(*lean.loads(line))
        self._process.wait()
        on_exit()
