"""Builds the commands of a `launcher`, which the start message of an action with requirements has.

The launcher is a program among the framework's files. It takes these arguments:

run ARGV…       installs the requirements unless they are installed, and then becomes ARGV
find FILE       writes the environment's key to a file, or nothing if the environment is installed
pack FILE       installs the requirements, and writes the environment to a file
unpack FILE     installs the environment from such a file
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def around(argv: list[str], start: dict[str, Any], folder: str) -> list[str]:
    """Return the command that runs any `argv` with the action's requirements on its PATH."""
    return command(start, folder, "run", *argv) if start.get("launcher") else argv


def command(start: dict[str, Any], folder: str, *arguments: str) -> list[str]:
    # An entry point runs in its image's folder, where a relative path would lead nowhere.
    words = [folder + word[1:] if word.startswith("./") else word for word in start["launcher"]]
    return [*words, *arguments]
