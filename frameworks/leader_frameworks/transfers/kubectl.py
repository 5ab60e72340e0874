"""Runs a `kubectl` action's command and watches its object, in the action, on Python 3.9 or later."""

from __future__ import annotations

import json
import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

POLL_SECONDS = 5.0
# With its own `--request-timeout`, kubectl would no longer use the pod's service account.
READ_SECONDS = 60.0
CONDITION = re.compile(
    r"\s*(?P<path>\w[\w-]*(?:\.[\w-]+)*)"
    r"(?:\s*(?P<sign>==?|!=|[<>])(?!=)\s*(?P<value>.*?)|\s+(?P<set>in|notin)\s*\((?P<values>.*)\))\s*",
    re.DOTALL,
)
# These choose the cluster and the login, so the later requests need them too.
CONNECTION_FLAGS = (
    "--as", "--as-group", "--certificate-authority", "--cluster", "--context", "--kubeconfig",
    "--server", "-s", "--token", "--user",
)  # fmt: skip
# Asking again would get the same answer.
FINAL_ANSWERS = ("(NotFound)", "(Forbidden)", "(Unauthorized)")


class Failure(Exception):
    """Ends the action with a message."""


class Condition(NamedTuple):
    text: str
    path: str
    sign: str
    values: list[str]

    def holds(self, found: Any) -> bool:
        value = field(found, self.path)
        if self.sign in ("<", ">"):
            if value is None or not _is_whole(value):
                return False
            limit = int(self.values[0])
            return int(value) < limit if self.sign == "<" else int(value) > limit
        is_listed = value in self.values
        return not is_listed if self.sign in ("!=", "notin") else is_listed


def parse_condition(text: str) -> Condition:
    if not (match := CONDITION.fullmatch(text)):
        raise Failure(
            f"{text[:200]!r} is not like `status.phase == Done`, `status.ready > 0` or "
            "`status.phase in (Failed, Lost)`"
        )
    if match["set"]:
        listed = [each.strip() for each in match["values"].split(",")]
        return Condition(text, match["path"], match["set"], listed)
    if match["sign"] in ("<", ">") and not _is_whole(match["value"]):
        raise Failure(f"{text[:200]!r} needs a whole number after `{match['sign']}`")
    return Condition(text, match["path"], match["sign"], [match["value"]])


def _is_whole(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,30}", text))


def field(found: Any, path: str) -> str | None:
    """Return an object's field as text, or None if it has none. A number in the path is an index."""
    for name in path.split("."):
        if isinstance(found, list) and name.isdecimal() and int(name) < len(found):
            found = found[int(name)]
        elif isinstance(found, dict) and name in found:
            found = found[name]
        else:
            return None
    if found is None:
        return ""
    return found if isinstance(found, str) else json.dumps(found)


class Object:
    """Reads the one object that a command has printed."""

    def __init__(self, printed: str, command: list[str]) -> None:
        try:
            first = json.loads(printed)
            self.name = f"{first['kind']} {first['metadata']['name']}"
        except (ValueError, KeyError, TypeError):
            raise Failure("conditions and outputs need a command about one object") from None
        # Kubectl answers with a list for an object on its standard input, but not for one in a file.
        file = Path(__file__).with_name("object.json")
        file.write_text(printed, "utf-8")
        self._get = ["kubectl", "get", "--filename", str(file)]
        for at, word in enumerate(command):
            if word.partition("=")[0] in CONNECTION_FLAGS:
                self._get += [word] if "=" in word else command[at : at + 2]

    def read(self) -> str:
        """Return the object as JSON. While the API server can't answer, ask again."""
        told = ""
        while True:
            try:
                return _output_of([*self._get, "--output", "json"], seconds=READ_SECONDS)
            except Failure as error:
                cause = str(error).rpartition("\n")[2]
            if any(answer in cause for answer in FINAL_ANSWERS):
                raise Failure(f"{self.name} can't be read: {cause}")
            if cause != told:
                _say(f"{self.name} can't be read yet: {cause}")
            told = cause
            time.sleep(POLL_SECONDS)

    def json_path(self, template: str) -> str:
        command = [*self._get, "--output", f"jsonpath={template}"]
        return _output_of(command, seconds=READ_SECONDS)


def watch(target: Object, until: list[Condition], fail_if: list[Condition]) -> None:
    """Return when all of `until` hold. Fail if one of `fail_if` does, which is checked first."""
    paths, told = sorted({each.path for each in (*until, *fail_if)}), ""
    while True:
        found = json.loads(target.read())
        values = {path: field(found, path) for path in paths}
        state = ", ".join(f"{p} is {'unset' if v is None else v}" for p, v in values.items())
        if state != told:
            _say(f"{target.name}: {state}")
        told = state
        for condition in fail_if:
            if condition.holds(found):
                print(json.dumps(found.get("status", {}), indent=2), flush=True)
                raise Failure(f"{target.name} has failed: {condition.text.strip()}")
        if all(condition.holds(found) for condition in until):
            return
        time.sleep(POLL_SECONDS)


def _output_of(command: list[str], given: str = "", seconds: float | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            input=given,
            capture_output=True,
            encoding="utf-8",
            timeout=seconds,
            check=False,
        )
    except FileNotFoundError:
        raise Failure(f"there is no `{command[0]}` here: name an `image` that has it") from None
    except subprocess.TimeoutExpired:
        raise Failure(f"there was no answer within {seconds:g} s") from None
    if done.returncode:
        raise Failure(done.stderr.strip() or f"{command[0]} has exit code {done.returncode}")
    sys.stderr.write(done.stderr)
    return done.stdout


def _set_output(name: str, value: str) -> None:
    end = secrets.token_hex(16)
    with open(os.environ["LEADER_OUTPUTS"], "a", encoding="utf-8") as outputs:
        outputs.write(f"{name}<<{end}\n{value}\n{end}\n")


def _say(text: str) -> None:
    print(text, flush=True)


def apply(words: list[str]) -> None:
    def given(key: str) -> list[str]:
        return [words[at + 1] for at in range(0, len(words), 2) if words[at] == key]

    # A condition that an expression has filled in must be refused before anything is changed.
    until, fail_if = ([*map(parse_condition, given(key))] for key in ("until", "fail-if"))
    command = given("command")
    if not any(map(given, ("until", "fail-if", "jsonpath", "jq"))):
        sys.stdout.write(_output_of(["kubectl", *command]))
        return
    target = Object(_output_of(["kubectl", *command, "--output", "json"]), command)
    if until or fail_if:
        watch(target, until, fail_if)
    else:
        _say(target.name)
    for name, template in (each.split("=", 1) for each in given("jsonpath")):
        _set_output(name, target.json_path(template))
    for name, query in (each.split("=", 1) for each in given("jq")):
        # The space keeps a query that begins with a dash from being an option.
        jq = ["jq", "--raw-output", "--compact-output", "--sort-keys", f" {query}"]
        _set_output(name, _output_of(jq, target.read()).strip())


def main(arguments: list[str]) -> None:
    try:
        apply(arguments[1:])
    except (Failure, OSError, ValueError) as error:
        sys.exit(f"kubectl: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
