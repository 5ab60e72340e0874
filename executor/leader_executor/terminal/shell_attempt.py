"""Sets a container up as for an attempt, and then runs the user's shell or command in it."""

from __future__ import annotations

from leader_executor import execution, wire
from leader_executor.environments import launcher
from leader_executor.errors import FinalFailure
from leader_executor.fast_stdlib import dumps, loads, suppress
from leader_executor.terminal import frames, history, workspace_copy
from leader_executor.terminal.process import Process
from leader_executor.terminal.relay import Relay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class ShellAttempt(execution.Attempt):
    """Sends no output to a log, no result and no artifacts."""

    def run(self) -> int:
        try:
            self._unpack()
            start, inputs = self._connection.request(
                wire.REPORTS, "hello", {"kind": "go"}, uid=self._config["uid"]
            )
            self._add_files(start["files"])
            is_set_up = self._set_up(start, inputs)
            if is_set_up and "sharing" in start:
                self._fetch_environment(start)
            workspace = self._provide_workspace()
            relay = Relay(self._connection, self._config)
            try:
                if not is_set_up:
                    raise FinalFailure(self._result["problem"])
                code = self._serve(relay, start, workspace)
            except FinalFailure as error:
                relay.finish(frames.FAILED, str(error).encode(errors="replace"))
            else:
                relay.finish(frames.EXITED, b"%d" % code)
            return 0
        finally:
            self._command.close()

    def _fetch_environment(self, start: dict[str, Any]) -> None:
        from leader_executor.environments.sharing import InstallFailed

        # The launcher then installs the requirements, and shows the user any problem.
        with suppress(InstallFailed, TimeoutError, FinalFailure):
            self._sharing(start).provide()

    def _provide_workspace(self) -> tuple[str, str] | None:
        config = self._config
        if not config["shell"]["has_workspace"]:
            return None
        return workspace_copy.provide(
            config["jobs_workspace"],
            f"{config['scratch']}/workspace",
            is_read_only=config["in_pod"],
            # The copy must not use up the disk that the action asked for.
            room=config.get("backlog", workspace_copy.MAX_BYTES),
        )

    def _serve(self, relay: Relay, start: dict[str, Any], workspace: tuple[str, str] | None) -> int:
        wanted, env = loads(relay.await_open()), self._environment(start)
        if workspace:
            env[b"LEADER_WORKSPACE"] = workspace[0].encode(errors="surrogateescape")
        if wanted["size"]:
            env[b"TERM"] = wanted["term"].encode()
        script = history.write_command(self._folder, own := self._argv(start))
        # The command is shown to the user, so one with expanded variables stays in its file.
        is_expanded = "expand" in self._layout and any("$(" in word for word in start["argv"])
        typed = history.as_typed(["sh", script] if is_expanded else own, env)
        argv, keys = wanted["command"] or [history.users_shell(env)], b""
        if wanted["size"] and not wanted["command"]:
            scratch, action = self._config["scratch"], self._config["action"]
            argv, keys = history.set_up_prompt(
                argv[0], scratch, action, typed, env, may_type="launcher" not in start
            )
        argv = launcher.around(argv, start, self._folder)
        process = Process(argv, env, wanted["size"], self._mark, keys)
        try:
            notes = [workspace[1]] if workspace else []
            relay.send(frames.STARTED, dumps({"command": typed, "notes": notes}))
            relay.serve(process)
        finally:
            process.close()
        assert process.code is not None
        return process.code
