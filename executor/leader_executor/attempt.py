"""Defines what every cluster runs in a container, which is one attempt or, in a worker, many."""

from __future__ import annotations

from leader_executor import execution, stop_signals, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def execute(config: dict[str, Any], env: dict[bytes, bytes], mark: int | None = None) -> int:
    """Return the container's exit code. For an attempt, 0 means a success that has been delivered."""
    if "shell" in config:
        from leader_executor.terminal.shell_attempt import ShellAttempt

        return execution.run(config, env, mark, kind=ShellAttempt)
    if not config.get("worker"):
        return execution.run(config, env, mark)
    stop_signals.exit_on_stop()
    from leader_executor.hosts.worker import WorkerHost

    try:
        return WorkerHost(config, env, mark).serve()
    except Exception as error:
        execution.write_termination_message(config["last_words"], execution.describe(error))
        return wire.GAVE_UP
