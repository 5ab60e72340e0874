"""One attempt from boot to exit: get the files, wait for the go, run, keep what it made, report."""

from __future__ import annotations

import contextlib
import json
import os
import signal

from leader_executor import outputs, tree, wire, workspace
from leader_executor.command import STOP_SIGNALS, Command
from leader_executor.line import GaveUp, Line
from leader_executor.masking import Masker
from leader_executor.notes import Notes
from leader_executor.reporter import Reporter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from leader_executor.transfer import Transfer

FAILED = 1
TIMED_OUT = 124
OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
RESULT_MATTERS = "it succeeded, but its outputs and artifacts never reached the leader"


def execute(
    boot: dict[str, Any], env: dict[bytes, bytes], on_start: Callable[[], None] = lambda: None
) -> int:
    """Returns the container's exit code: 0 only for a success that the broker has received."""
    _on_stop_signals(_leave)
    masker = Masker([env.get(name.encode(), b"") for name in boot["secrets"]])
    try:
        line = Line(boot)
        try:
            return _Attempt(line, boot, masker).run(env, on_start)
        finally:
            line.link.close()
    except (GaveUp, OSError) as error:
        say_last_words(boot["last_words"], masker.mask(str(error)))
        return wire.GAVE_UP


def say_last_words(path: str, text: str, *, aloud: bool = True) -> None:
    words = f"{wire.GAVE_UP_PREFIX}{text}".encode(errors="replace")
    with contextlib.suppress(OSError):
        os.write(2, words + b"\n" if aloud else b"")
    with contextlib.suppress(OSError), open(path, "wb") as file:
        file.write(words)


class _Attempt:
    def __init__(self, line: Line, boot: dict[str, Any], masker: Masker) -> None:
        self._line = line
        self._boot = boot
        self._masker = masker
        self._folder = f"{boot['scratch']}/job"
        self._inputs = f"{boot['scratch']}/inputs"
        self._outputs = f"{boot['scratch']}/outputs"
        self._notes = f"{boot['scratch']}/notes"
        self._result: dict[str, Any] = {"exit_code": 0, "log_length": 0}

    def run(self, env: dict[bytes, bytes], on_start: Callable[[], None]) -> int:
        self._prepare()
        go, inputs = self._await_go()
        workspace.add_files(self._folder, go["files"])
        if not inputs or self._fetch(go, inputs):
            places = {
                "LEADER_INPUTS": self._inputs,
                "LEADER_OUTPUTS": self._outputs,
                "LEADER_NOTES": self._notes,
            }
            given = {"PWD": self._folder, **go["env"], **places}
            encoded = {k.encode(): v.encode(errors="surrogateescape") for k, v in given.items()}
            env = {**env, **encoded}
            for name, folder in go["paths"].items():
                folders = (env.get(name.encode()), os.fsencode(f"{self._folder}/{folder}"))
                env[name.encode()] = b":".join(filter(None, folders))
            self._run_command(go, env, on_start)
            self._keep(go)
        return self._report()

    def _prepare(self) -> None:
        boot = self._boot
        if boot["bundle"]:
            workspace.unpack(boot["bundle"], self._folder)
        else:
            bundle = f"{boot['scratch']}/bundle.zip"
            workspace.download(self._line, bundle, boot["digest"], boot["bundle_size"])
            workspace.unpack(bundle, self._folder)
            os.unlink(bundle)
        os.makedirs(self._inputs, exist_ok=True)
        with open(self._outputs, "wb"):
            os.chdir(self._folder)

    def _await_go(self) -> tuple[dict[str, Any], bytes]:
        """The leader stores a go before it sends it, and gives one an attempt, to one nonce."""
        line = self._line
        go, inputs = line.ask(wire.REPORTS, "hello", {"kind": "go"}, uid=self._boot["uid"])
        if go["nonce"] != line.nonce:
            raise GaveUp("this attempt has started once already")
        if not go.get("way"):
            line.link.stop_listening()
        return go, inputs

    def _fetch(self, go: dict[str, Any], inputs: bytes) -> bool:
        import zlib

        from leader_executor.archive import BadArtifacts

        try:
            self._transfer(go).fetch(json.loads(zlib.decompress(inputs)), self._inputs)
        except BadArtifacts as error:
            self._fail(str(error))
            self._result["run"] = False
            return False
        return True

    def _run_command(
        self, go: dict[str, Any], env: dict[bytes, bytes], on_start: Callable[[], None]
    ) -> None:
        in_pod = self._boot["in_pod"]
        kills_before = _oom_kills() if in_pod else 0
        tree.adopt_orphans()
        notes = Notes(self._notes, self._line, self._masker)
        reporter = Reporter(self._line, notes.send_new)
        command = Command(reporter, self._masker, grace=self._boot["grace"], echo=in_pod)
        code = command.run(go["argv"], env, timeout=go["timeout"], on_start=on_start)
        oom = in_pod and _oom_kills() > kills_before
        reporter.finish()
        notes.send_new()
        self._result.update(
            exit_code=code,
            signal=command.signal,
            interrupted=command.interrupted,
            timed_out=command.timed_out,
            oom=oom,
            log_length=reporter.length,
        )

    def _keep(self, go: dict[str, Any]) -> None:
        result, mask = self._result, self._masker.mask
        try:
            written = outputs.read(self._outputs)
            result["outputs"] = {mask(name): mask(value) for name, value in written.items()}
            result["masked"] = result["outputs"] != written
        except outputs.BadOutputs as error:
            self._fail(str(error))
        # A container that was told to stop has seconds left, which its report needs.
        if go["artifacts"] and not result["interrupted"]:
            try:
                _on_stop_signals(_leave)
                self._store(go)
                _on_stop_signals(lambda *_: None)
            except SystemExit:
                _on_stop_signals(lambda *_: None)
                result["interrupted"] = True

    def _store(self, go: dict[str, Any]) -> None:
        from leader_executor import archive

        try:
            names, missing = archive.find(self._folder, go["artifacts"])
            if missing:
                self._fail(f"the command succeeded, but left no {missing[0]!r} to keep")
            if names:
                self._result["archive"] = self._transfer(go).store(self._folder, names)
        except archive.BadArtifacts as error:
            self._result["final"] = isinstance(error, archive.PastLimit)
            self._fail(str(error))
        except OSError as error:
            self._fail(f"its artifacts can't be kept: {error}")

    def _transfer(self, go: dict[str, Any]) -> Transfer:
        from leader_executor.transfer import Transfer

        return Transfer(self._line, self._boot, go["way"])

    def _fail(self, problem: str) -> None:
        """The command's own failure comes first."""
        if self._result["exit_code"] == 0:
            self._result.update(
                exit_code=FAILED, problem=self._masker.mask(problem)[: wire.MAX_PROBLEM]
            )

    def _report(self) -> int:
        result = self._result
        self._line.deliver(wire.REPORTS, "result", **result)
        if code := result["exit_code"]:
            return int(code)
        if result["timed_out"]:
            return TIMED_OUT
        if result["oom"] or result["interrupted"]:
            return 128 + (signal.SIGKILL if result["oom"] else signal.SIGTERM)
        if result.get("outputs") or result.get("archive"):
            # Read only by a leader that has nothing but the container's status to go by.
            say_last_words(self._boot["last_words"], RESULT_MATTERS, aloud=False)
        return 0


def _on_stop_signals(handler: Callable[[int, object], None]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, handler)


def _leave(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)


def _oom_kills() -> int:
    for path in OOM_COUNTERS:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            for row in file:
                if row.startswith(b"oom_kill "):
                    return int(row.split()[1])
    return 0
