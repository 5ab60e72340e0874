"""Chooses the image's shell, and puts the action's command in its history."""

from __future__ import annotations

import os
import shlex
import shutil

from leader_executor import job_folder, shell
from leader_executor.errors import FinalFailure
from leader_executor.files import make_folders, write_file

# In the action's folder, this script runs the command exactly as the attempt did.
COMMAND_FILE = f"{job_folder.FRAMEWORK_FILES}/command.sh"
# A script with one of these would act differently at a prompt, or would end the user's shell.
NOT_FOR_A_PROMPT = ("\n", "\t", ";", "|", "&", "exit", "exec", "$0", "set ")
# Some builds of BusyBox read no history from a file, but all remember each line that is typed. So
# the command is typed as a here-document, which doesn't run, while the shell's output is hidden.
HIDE = "exec 8>&1 9>&2 >/dev/null 2>&1\n"
REMEMBER = ": <<''; exec >&8 2>&9 8>&- 9>&-\n"
MAX_LINE = 500
NO_SHELL = "this image has neither bash nor sh: name one of its programs after `--`"


def write_command(folder: str, argv: list[str]) -> str:
    """Write a script that runs the command, and return its path."""
    make_folders(os.path.dirname(path := f"{folder}/{COMMAND_FILE}"))
    script = f"exec {shlex.join(shell.with_pipefail(argv))}\n"
    write_file(path, [script.encode(errors="surrogateescape")])
    return path


def as_typed(argv: list[str], env: dict[bytes, bytes]) -> str:
    """Return a command as a user would type it, without what Leader adds to a `run` script."""
    if argv[1:3] != ["-e", "-c"] or len(argv) < 5 or not argv[3].startswith(shell.PIPEFAIL):
        return shlex.join(argv)
    script = argv[3].removeprefix(shell.PIPEFAIL).strip()
    if len(argv) == 5 and not any(each in script for each in NOT_FOR_A_PROMPT):
        return script
    arguments = argv[4:] if len(argv) > 5 or "$0" in script else []
    if "|" not in script.replace("||", ""):
        return shlex.join([argv[0], "-ec", script, *arguments])
    if _find("bash", env):
        return shlex.join(["bash", "-eo", "pipefail", "-c", script, *arguments])
    return shlex.join(["sh", "-ec", shell.PIPEFAIL + script, *arguments])


def users_shell(env: dict[bytes, bytes]) -> str:
    if not (program := _find("bash", env) or _find("sh", env)):
        raise FinalFailure(NO_SHELL)
    return program


def set_up_prompt(
    program: str, scratch: str, action: str, typed: str, env: dict[bytes, bytes], *, may_type: bool
) -> tuple[list[str], bytes]:
    """Return the command that starts an interactive shell, and keys to type ahead. This adds to `env`.

    `may_type` is false if another program runs first, which could read a part of those keys.
    """
    history, start_up = f"{scratch}/history", f"{scratch}/start-up"
    # A prompt expands some characters, and an action's name is the user's text.
    name = "".join(each if each.isalnum() or each in "[]/_.-" else "_" for each in action)
    prompt = f"PS1={shlex.quote(f'{name} $ ')}\n"
    env[b"HISTFILE"] = os.fsencode(history)
    if program.endswith("/bash"):
        write_file(start_up, [f"{prompt}set +H\nhistory -s -- {shlex.quote(typed)}\n".encode()])
        # The user's own start-up file is left out, since it may change the attempt's PATH.
        return [program, "--rcfile", start_up, "-i"], b""
    if not (typed.isascii() and typed.isprintable() and len(typed) <= MAX_LINE):
        typed = shlex.join(["sh", f"{scratch}/{job_folder.JOB}/{COMMAND_FILE}"])
    env[b"ENV"] = os.fsencode(start_up)
    write_file(history, [f"{typed}\n".encode()])
    write_file(start_up, [(prompt + HIDE if may_type else prompt).encode()])
    return [program, "-i"], f"{REMEMBER}{typed}\n\n".encode() if may_type else b""


def _find(name: str, env: dict[bytes, bytes]) -> str | None:
    path = os.fsdecode(env.get(b"PATH", b""))
    return shutil.which(name, path=path) or shutil.which(name, path=os.defpath)
