"""Runs one attempt: gets the files, waits for the start message, runs the command, and reports."""

from __future__ import annotations

import os

from leader_executor import job_folder, outputs, own_files, shell, stop_signals, wire
from leader_executor.command import Command
from leader_executor.environments import launcher
from leader_executor.errors import ExecutorError, FinalFailure, UndeliveredResult
from leader_executor.fast_stdlib import dumps, hmac_sha256, loads, signal, suppress
from leader_executor.files import open_regular, write_file
from leader_executor.logs import stdout_pipe
from leader_executor.logs.sender import LogSender
from leader_executor.masking import Masker
from leader_executor.notes import Notes
from leader_executor.session import LeaderConnection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from leader_executor.artifacts.transfer import Transfer
    from leader_executor.environments.sharing import Sharing
    from leader_executor.session import Link

FAILED = 1
TIMED_OUT = 124
OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
# In a unit, this tells whether a daemon has read the same files that this action has.
FILES_KEY_VARIABLE = "LEADER_FILES_KEY"
RESULT_UNDELIVERED = "it was stopped before a leader had taken its result"
RESULT_MATTERS = "it succeeded, but its outputs and artifacts never reached the leader"


def run(
    config: dict[str, Any],
    env: dict[bytes, bytes],
    mark: int | None,
    link: Link | None = None,
    kind: type[Attempt] | None = None,
) -> int:
    """Return an exit code, which is 0 only for a success that has been delivered.

    An attempt uses its worker's `link` if it is given that, and else opens its own. A shell is another
    `kind` of attempt.
    """
    stop_signals.exit_on_stop()
    masker = Masker([env.get(name.encode(), b"") for name in config["secrets"]])
    try:
        connection = LeaderConnection(config, link)
        try:
            return (kind or Attempt)(connection, config, masker, env, mark).run()
        finally:
            connection.close()
    except Exception as error:  # Python's own exit code would pass for the command's
        result = error.message if isinstance(error, UndeliveredResult) else b""
        text = masker.mask(describe(error))
        write_termination_message(config["last_words"], text, result=result)
        return wire.GAVE_UP


def describe(error: Exception) -> str:
    if isinstance(error, (ExecutorError, OSError)):
        return str(error)
    return f"the executor has failed: {error!r}"


def write_termination_message(
    path: str, text: str, *, to_stderr: bool = True, result: bytes = b""
) -> None:
    """Say why the executor has given up, and add its undelivered result if that fits."""
    words = f"{wire.GAVE_UP_PREFIX}{text}".encode(errors="replace")
    with suppress(OSError):
        os.write(2, words + b"\n" if to_stderr else b"")
    with_result = words + wire.RESULT_SEPARATOR.encode() + result
    if result and len(with_result) <= wire.MAX_TERMINATION_MESSAGE:
        words = with_result
    with suppress(OSError), open_regular(path, "wb") as file:
        file.write(words)


class Attempt:
    def __init__(
        self,
        connection: LeaderConnection,
        config: dict[str, Any],
        masker: Masker,
        env: dict[bytes, bytes],
        mark: int | None,
    ) -> None:
        self._connection = connection
        self._config = config
        self._masker = masker
        self._folder = f"{config['scratch']}/{job_folder.JOB}"
        self._inputs = f"{config['scratch']}/{job_folder.INPUTS}"
        self._outputs = f"{config['scratch']}/{job_folder.OUTPUTS}"
        self._notes_path = f"{config['scratch']}/notes"
        self._result: dict[str, Any] = {"exit_code": 0, "log_length": 0}
        self._env = env
        self._mark = mark
        self._image: dict[str, Any] | None = config.get("entry_point")
        self._layout: dict[str, Any] = {}
        self._working_dir = ""
        self._files: dict[str, str] = {}
        self._own_files: dict[str, str] = {}
        self._stdout: stdout_pipe.StdoutPipe | None = None
        self._notes = Notes(self._notes_path, connection, masker)
        self._log_sender = LogSender(connection, self._notes.send_new)
        self._command = Command(
            self._log_sender, masker, grace=config["grace"], mirror=config["in_pod"], mark=mark
        )

    def run(self) -> int:
        try:
            self._unpack()
            start, inputs = self._await_start()
            self._add_files(start["files"])
            if self._set_up(start, inputs):
                self._run_and_keep(start)
            return self._report()
        finally:
            self._command.close()

    def _run_and_keep(self, start: dict[str, Any]) -> None:
        """Run the command. Any error after its end becomes a final result, so that it never runs again."""
        self._log_sender.durable_every = start.get("durable_every", 0)
        try:
            if "sharing" not in start or self._provide_environment(start):
                self._run_command(start)
                self._keep_outputs(start)
                self._keep_artifacts(start)
        except Exception as error:
            if self._command.code is None:
                raise
            self._result["exit_code"] = self._result["exit_code"] or self._command.code
            self._fail(
                f"the command succeeded, but its result is incomplete: {describe(error)}",
                final=True,
            )
            with suppress(Exception):  # the error may have been the log sender's own
                self._log_sender.finish()
        self._result["log_length"] = self._log_sender.length

    def _unpack(self) -> None:
        config, library = self._config, self._config.get("library", "")
        if config["bundle"]:
            job_folder.unpack(config["bundle"], self._folder, library)
        else:
            bundle = f"{config['scratch']}/{job_folder.DOWNLOADED_BUNDLE}"
            if not os.path.exists(bundle):
                job_folder.download(
                    self._connection, bundle, config["digest"], config["bundle_size"]
                )
            job_folder.unpack(bundle, self._folder, library)
            if not config.get("worker"):  # a worker keeps it for its next attempt
                os.unlink(bundle)
        with suppress(FileExistsError):
            os.mkdir(self._inputs)
        write_file(self._outputs, ())
        os.chdir(self._folder)

    def _await_start(self) -> tuple[dict[str, Any], bytes]:
        """Wait for the start message. The leader stores it first, and gives it to only one nonce."""
        connection = self._connection
        connection.on_other_message = self._prepare
        start, inputs = connection.request(
            wire.REPORTS, "hello", {"kind": "go"}, uid=self._config["uid"]
        )
        if start["nonce"] != connection.nonce:
            raise ExecutorError("this attempt has started once already")
        connection.on_other_message = lambda _: None
        if not start.get("way") and "sharing" not in start:
            connection.stop_listening()
        return start, inputs

    def _prepare(self, message: dict[str, Any]) -> None:
        if message.get("kind") != "prepare" or message.get("too_early") or self._files:
            return
        self._add_files(message["files"])
        with suppress(FinalFailure):  # it fails again at the start, where it can be reported
            self._add_own_files(message)
            if "sharing" not in message or self._provide_environment_early(message):
                self._command.prepare(message["argv"], self._environment(message))

    def _sharing(self, message: dict[str, Any]) -> Sharing:
        from leader_executor.environments.sharing import Sharing

        env = self._environment(message)
        return Sharing(self._connection, self._command, self._config, message, env, self._folder)

    def _provide_environment_early(self, message: dict[str, Any]) -> bool:
        from leader_executor.environments.sharing import InstallFailed

        try:
            self._sharing(message).provide()
        except (InstallFailed, TimeoutError):
            self._command.say("that install ran before the action was ready, and is tried again")
            return False
        finally:
            # The start message may have come meanwhile, and a hello has the leader repeat it.
            with suppress(OSError):
                self._connection.send(wire.REPORTS, "hello", uid=self._config["uid"])
        return True

    def _provide_environment(self, start: dict[str, Any]) -> bool:
        """Fetch or build the action's environment, and return whether its command can run."""
        from leader_executor.environments.sharing import InstallFailed

        kills_before = _oom_kills()
        try:
            self._sharing(start).provide()
        except InstallFailed:
            self._result.update(exit_code=FAILED, oom=_oom_kills() > kills_before)
        except TimeoutError:
            self._command.say("the dependencies were not installed within the action's timeout")
            self._result.update(exit_code=TIMED_OUT, timed_out=True)
        except FinalFailure as error:
            self._fail(str(error), final=True)
            self._result["run"] = False
        else:
            if not start.get("way"):
                self._connection.stop_listening()
            return True
        self._log_sender.finish()
        return False

    def _add_files(self, files: dict[str, str]) -> None:
        """Write the framework's files, unless they are there already and `prepare` may be reading them."""
        if files != self._files:
            job_folder.add_files(self._folder, files)
            self._files = files

    def _add_own_files(self, message: dict[str, Any]) -> None:
        """Write the action's `files`, unless they are there already and `prepare` may be reading them."""
        if (files := message.get("own_files", {})) != self._own_files:
            own_files.write(self._folder, files)
            self._own_files = files

    def _environment(self, message: dict[str, Any]) -> dict[bytes, bytes]:
        places = {
            "LEADER_INPUTS": self._inputs,
            "LEADER_OUTPUTS": self._outputs,
            "LEADER_NOTES": self._notes_path,
        }
        if self._stdout:
            places[stdout_pipe.VARIABLE] = self._stdout.path
        if "host" in self._config:
            places[FILES_KEY_VARIABLE] = self._files_key()
        if "workspace" in self._config:
            places["LEADER_WORKSPACE"] = self._config["workspace"]
        folder = self._working_dir or (self._image["folder"] if self._image else self._folder)
        given = {"PWD": folder, **message["env"], **places}
        encoded = {k.encode(): v.encode(errors="surrogateescape") for k, v in given.items()}
        env = {**self._env, **encoded}
        for name in message["env"] if "expand" in self._layout else ():
            is_leaders = name.startswith(("LEADER_", "PARAM_"))
            text = self._expanded(given[name], {} if is_leaders else env)
            env[name.encode()] = text.encode(errors="surrogateescape")
        for name, folder in message["paths"].items():
            folders = (env.get(name.encode()), os.fsencode(f"{self._folder}/{folder}"))
            env[name.encode()] = b":".join(filter(None, folders))
        return env

    def _expanded(self, text: str, env: dict[bytes, bytes]) -> str:
        from leader_executor.startup import layout

        return layout.expanded(text, self._layout["expand"], env)

    def _with_expanded_texts(self, start: dict[str, Any]) -> dict[str, Any]:
        env = self._environment(start)

        def expanded(texts: dict[str, str]) -> dict[str, str]:
            return {name: self._expanded(text, env) for name, text in texts.items()}

        for key in {"files", "output_defaults"} & self._layout.keys():
            self._layout[key] = expanded(self._layout[key])
        return {**start, "own_files": expanded(start["own_files"])}

    def _files_key(self) -> str:
        contents = dumps([self._config.get("library"), self._own_files])
        return hmac_sha256(self._config["digest"].encode(), contents).hex()

    def _set_up(self, start: dict[str, Any], inputs: bytes) -> bool:
        """Put the action's `files` and inputs in place, and return whether its command can run."""
        self._layout = start.get("layout", {})
        if "expand" in self._layout:
            start = self._with_expanded_texts(start)
        try:
            self._add_own_files(start)
            if "workspace" in self._config:
                self._make_workspace()
            self._enter_working_dir()
            if inputs and not self._fetch(start, inputs):
                return False
            if "copies" in self._layout or "files" in self._layout:
                from leader_executor.startup import layout

                layout.place(self._layout, self._inputs, self._working_dir or self._folder)
        except FinalFailure as error:
            self._fail(str(error), final=True)
            self._result["run"] = False
            return False
        return True

    def _enter_working_dir(self) -> None:
        from_image = self._image["folder"] if self._image else ""
        self._working_dir = self._layout.get("working_dir", "")
        if self._working_dir == "image":  # the local cluster has no image
            self._working_dir = from_image or self._config.get("image_folder", "")
        if folder := self._working_dir or from_image:
            from leader_executor.startup import working_folder

            working_folder.enter(folder)

    def _make_workspace(self) -> None:
        from leader_executor.startup import workspace

        is_new = workspace.make(self._config["workspace"], for_any_user=self._config["in_pod"])
        if is_new and self._config.get("resumed"):
            self._command.say(workspace.NEW_ON_RESUME)

    def _fetch(self, start: dict[str, Any], inputs: bytes) -> bool:
        import zlib

        from leader_executor.artifacts.archive import BadArtifacts

        try:
            self._transfer(start).fetch(loads(zlib.decompress(inputs)), self._inputs)
        except (BadArtifacts, FinalFailure) as error:
            self._fail(str(error), final=isinstance(error, FinalFailure))
            self._result["run"] = False
            return False
        return True

    def _argv(self, start: dict[str, Any]) -> list[str]:
        """Return the command. What `expand` puts in it may be secret."""
        script = self._layout.get("script")
        argv = [self._folder + word[1:] if word == script else word for word in start["argv"]]
        if "expand" in self._layout:
            env = self._environment(start)
            # A value must not become shell code, and a script can read the variable itself.
            argv = [w if w.startswith(shell.PIPEFAIL) else self._expanded(w, env) for w in argv]
        if self._image:
            return [*self._image["command"], *(argv or self._image["args"])]
        return argv

    def _run_command(self, start: dict[str, Any]) -> None:
        in_pod, command = self._config["in_pod"], self._command
        kills_before = _oom_kills() if in_pod else 0
        argv = self._argv(start)
        argv = launcher.around(
            argv if self._image else shell.with_pipefail(argv), start, self._folder
        )
        if start.get("stdout_outputs"):
            self._stdout = stdout_pipe.StdoutPipe(f"{self._config['scratch']}/stdout")
            command.divert_stdout(self._stdout)
        code = command.run(argv, self._environment(start), timeout=start["timeout"])
        self._result.update(
            exit_code=code,
            signal=command.signal,
            interrupted=command.interrupted,
            timed_out=command.timed_out,
            oom=in_pod and _oom_kills() > kills_before,
            usage=command.meter.reading(),
        )
        self._log_sender.finish()
        self._notes.send_new()

    def _keep_outputs(self, start: dict[str, Any]) -> None:
        result, mask = self._result, self._masker.for_outputs().mask
        if os.path.exists(self._outputs) and not os.path.isfile(self._outputs):
            self._command.say(
                "warning: it has no outputs, since $LEADER_OUTPUTS is no longer a file"
            )
            self._log_sender.finish()
        printed = dict.fromkeys(start["stdout_outputs"], self._stdout.kept) if self._stdout else {}
        files = {**start.get("output_files", {}), **self._layout.get("output_files", {})}
        folder, defaults = self._working_dir or self._folder, self._layout.get("output_defaults")
        written, problems = outputs.collect(self._outputs, folder, files, printed, defaults)
        # A command that was stopped may exit 0 before it has written its outputs.
        if problems and not (result["timed_out"] or result["interrupted"] or result["oom"]):
            self._fail(problems[0])
        result["outputs"] = {mask(name): mask(value) for name, value in written.items()}
        result["masked"] = result["outputs"] != written

    def _keep_artifacts(self, start: dict[str, Any]) -> None:
        # A container that was told to stop has seconds left, which its report needs.
        if not start["artifacts"] or self._result["interrupted"]:
            return
        from leader_executor.artifacts.archive import BadArtifacts

        try:
            stop_signals.exit_on_stop()
            self._store(start)
        except SystemExit:
            self._result["interrupted"] = True
        except (BadArtifacts, FinalFailure) as error:
            self._fail(str(error), final=True)
        except (OSError, ExecutorError) as error:
            self._fail(f"its artifacts can't be kept: {error}", final=True)
        finally:
            stop_signals.ignore()

    def _store(self, start: dict[str, Any]) -> None:
        from leader_executor.artifacts.selection import Selection

        folder, names = self._working_dir or self._folder, start["artifacts"]
        if named := self._layout.get("artifacts", {}):
            from leader_executor.startup import layout

            links = f"{self._config['scratch']}/named"
            folder, names = links, layout.link_artifacts(self._layout, folder, links)
        selection = Selection(folder, names)
        if selection.missing:
            missing = named.get(selection.missing[0], selection.missing[0])
            self._fail(f"the command succeeded, but left no {missing!r} to keep")
        for name, what in sorted(selection.left_out.items()):
            self._command.say(f"warning: {name!r} is left out of the artifacts: it is {what}")
        self._log_sender.finish()
        if selection.entries:
            self._result["archive"] = self._transfer(start).store(folder, selection.entries)

    def _transfer(self, start: dict[str, Any]) -> Transfer:
        from leader_executor.artifacts.transfer import Transfer

        return Transfer(self._connection, self._config, start["way"], self._environment(start))

    def _fail(self, problem: str, *, final: bool = False) -> None:
        """Fail the attempt, unless it has failed already."""
        if self._result["exit_code"] == 0:
            problem = self._masker.mask(problem)[: wire.MAX_PROBLEM]
            self._result.update(exit_code=FAILED, problem=problem, final=final)

    def _deliver(self, message: bytes, to_keep: bytes) -> None:
        """Deliver a result. Meanwhile `to_keep` is in the termination message, in case of a kill."""
        path, in_pod = self._config["last_words"], self._config["in_pod"]
        if in_pod:
            write_termination_message(path, RESULT_UNDELIVERED, to_stderr=False, result=to_keep)
        try:
            self._connection.deliver_result(message)
        except ExecutorError as error:
            raise UndeliveredResult(str(error), to_keep) from None
        if in_pod:
            with suppress(OSError):
                open_regular(path, "wb").close()

    def _report(self) -> int:
        result = self._result
        message = self._connection.result_message(result)
        # Artifacts that no leader took are no reason to fail the action for good.
        self._deliver(message, b"" if result.get("problem") else message)
        if code := result["exit_code"]:
            return int(code)
        if result["timed_out"]:
            return TIMED_OUT
        if result["oom"] or result["interrupted"]:
            return 128 + (signal.SIGKILL if result["oom"] else signal.SIGTERM)
        if result.get("outputs") or result.get("archive"):
            # A leader reads this only if it has nothing but the container's status to go by.
            write_termination_message(self._config["last_words"], RESULT_MATTERS, to_stderr=False)
        return 0


def _oom_kills() -> int:
    for path in OOM_COUNTERS:
        with suppress(OSError), open(path, "rb") as file:
            for row in file:
                if row.startswith(b"oom_kill "):
                    return int(row.split()[1])
    return 0
