"""Gets an action's environment from the job's storage, or builds it and puts it there.

The leader lets one container build each environment, and the others wait. Sharing only saves time: if
it fails, the launcher installs the requirements for this container alone.
"""

from __future__ import annotations

import os
import time

from leader_executor import files, wire
from leader_executor.artifacts.archive import BadArtifacts
from leader_executor.artifacts.transfer import OverLimit, Transfer
from leader_executor.environments import launcher
from leader_executor.errors import ExecutorError, FinalFailure
from leader_executor.fast_stdlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from leader_executor.command import Command
    from leader_executor.session import LeaderConnection

POLL_SECONDS = 0.5
BEAT_SECONDS = 2.0
# Others wait for an upload, so it doesn't wait out a long outage of the storage.
STORAGE_PATIENCE_SECONDS = 30.0
PACKED = "environment.tar.gz"
TRANSFER_ERRORS = (BadArtifacts, FinalFailure, ExecutorError, OSError)


class InstallFailed(Exception):
    """Says that the requirements can't be installed. The launcher has said why in the log."""


class Sharing:
    def __init__(
        self,
        connection: LeaderConnection,
        command: Command,
        config: dict[str, Any],
        message: dict[str, Any],
        env: dict[bytes, bytes],
        folder: str,
    ) -> None:
        """Set up for a start or a prepare `message`. `folder` is the copy of the job's folder."""
        self._connection = connection
        self._command = command
        self._config = config
        self._message = message
        self._env = env
        self._job_folder = folder
        self._spool = f"{config['scratch']}/environment"
        self._claim: dict[str, Any] = {"scope": message["sharing"]["scope"]}
        self._claim["grant"] = message["sharing"]["grant"]
        self._is_building = False
        self._doing = "looking for its dependencies"
        self._next_beat = time.monotonic() + BEAT_SECONDS

    def provide(self) -> None:
        """Put the environment where the launcher will look for it."""
        files.make_folders(self._spool)
        try:
            self._launch("find", key_file := f"{self._spool}/key")
            with open(key_file) as file:
                self._claim["key"] = file.read()
            if not self._claim["key"]:
                return
            reply = self._await_turn()
            if reply["answer"] == "fetch":
                self._fetch(reply["archive"])
            elif reply["answer"] == "build":
                self._build()
        finally:
            files.remove_tree(self._spool)

    def _await_turn(self) -> dict[str, Any]:
        while (reply := self._ask("claim-environment"))["answer"] == "wait":
            self._doing = f"waiting for {reply['builder']} to install its dependencies"
            self._beat()
            time.sleep(POLL_SECONDS)
        return reply

    def _fetch(self, archive: dict[str, Any]) -> None:
        self._doing = "fetching its dependencies"
        stored = ["fetched", archive["name"], archive["size"], archive["digest"]]
        try:
            self._transfer().fetch([stored], self._spool)
            self._launch("unpack", f"{self._spool}/fetched/{PACKED}")
        except (*TRANSFER_ERRORS, InstallFailed, TimeoutError):
            self._command.say("warning: the job's stored dependencies can't be used")

    def _build(self) -> None:
        self._is_building, self._doing = True, "installing its dependencies"
        try:
            self._launch("pack", f"{self._spool}/{PACKED}")
        except (InstallFailed, TimeoutError):
            self._ask("release-environment", failed=True)
            raise
        self._doing = "storing its dependencies"
        self._ask("release-environment", archive=self._store())

    def _store(self) -> dict[str, Any] | None:
        if not os.path.exists(f"{self._spool}/{PACKED}"):
            return None
        name = f"{self._config['container']}{wire.ENVIRONMENT}{os.urandom(4).hex()}"
        try:
            stored = self._transfer().store(self._spool, {PACKED: None}, name)
        except OverLimit:
            limit = self._message["sharing"]["way"]["limit"] // 2**20
            cause = f"they are over the limit of {limit} MiB: set `storage` to s3://BUCKET/PREFIX"
        except TRANSFER_ERRORS as error:
            cause = str(error)
        else:
            return {"name": name, "size": stored["size"], "digest": stored["digest"]}
        self._command.say(f"warning: the job's containers can't share their dependencies: {cause}")
        return None

    def _launch(self, *arguments: str) -> None:
        argv = launcher.command(self._message, self._job_folder, *arguments)
        try:
            code = self._command.run_ahead(argv, self._env, self._message["timeout"], self._beat)
        except (FileNotFoundError, PermissionError):
            raise FinalFailure(
                f"its requirements need {argv[0]} on the PATH: give it an image that has Python"
            ) from None
        if code:
            raise InstallFailed

    def _transfer(self) -> Transfer:
        config = {**self._config, "patience": STORAGE_PATIENCE_SECONDS}
        way = self._message["sharing"]["way"]
        return Transfer(self._connection, config, way, self._env, on_progress=self._beat)

    def _ask(self, kind: str, **fields: Any) -> dict[str, Any]:
        # A request is repeated until it is answered, so an earlier one's answer may still come.
        ticket = os.urandom(8).hex()
        answer: dict[str, object] = {"kind": "environment", "ticket": ticket}
        fields.update(self._claim, ticket=ticket)
        return self._connection.request(wire.BULK, kind, answer, **fields)[0]

    def _beat(self) -> None:
        if time.monotonic() < self._next_beat:
            return
        self._next_beat = time.monotonic() + BEAT_SECONDS
        with suppress(OSError):
            self._connection.send(wire.REPORTS, "heartbeat", doing=self._doing)
            if self._is_building:
                self._connection.send(wire.BULK, "renew-environment", **self._claim)
