"""Has Spark's REPL take a script a statement at a time, and stop at the first that fails."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from . import exports
from .action import FILES, description

ENV_FIELDS = ("name", "master", "inputRootPath", "outputRootPath", "workingDir")
# Their names are there already, and the packages aren't.
AMATERASU_IMPORT = re.compile(
    r"^[ \t]*import[ \t]+(org\.apache|io\.shinto)\.amaterasu\b[^;\n]*", re.MULTILINE
)
# A line that a compiler would join to the one above, where a REPL has run that one already.
CONTINUATION = re.compile(r"\s*(\.|\{|(else|catch|finally|yield|match|extends|with)\b)")
ONLY_COMMENT = re.compile(r"\s*(//.*)?$")
# A class and its companion must be defined together.
DEFINITION = re.compile(r"(?:(?:case|sealed|abstract|final)\s+)*(?:class|trait|object)\s+(\w+)")


def prepare(file: str, arguments: list[str]) -> list[str]:
    """Returns the end of spark-submit's command line."""
    here, action = Path(__file__).parent, description()
    script = AMATERASU_IMPORT.sub("", Path(file).read_text(encoding="utf-8-sig", errors="replace"))
    pieces = [
        ("the prelude", _values(action["config"], arguments) + (here / "prelude.scala").read_text()),
        *((f"{action['file']}:{line}", text) for line, text in statements(script)),
        ("the end of the script", "()"),
        *(
            (f"the export {name}", f"`{name}`.toDF().write.mode(\"overwrite\").format({_text(form)})"
             f".save({_text(exports.to_write(name))})")
            for name, form in action["exports"].items()
        ),
    ]  # fmt: skip
    (path := FILES / "pieces").write_bytes(
        "\0".join(each for piece in pieces for each in piece).encode()
    )
    os.environ["LEADER_SCALA_PIECES"] = str(path)
    os.environ["SPARK_SUBMIT_OPTS"] = " ".join(
        [os.environ.get("SPARK_SUBMIT_OPTS", ""), "-Dscala.usejavacp=true -Dscala.color=false"]
    )
    return [
        "--class",
        "org.apache.spark.repl.Main",
        "spark-shell",
        "-Xnojline",
        "-I",
        str(here / "feed.scala"),
    ]


def statements(script: str) -> list[tuple[int, str]]:
    """Each with its first line's number. The REPL joins those that prove to be incomplete."""
    found: list[tuple[int, list[str]]] = []
    defined: dict[str, int] = {}
    for number, line in enumerate(script.split("\n"), 1):
        name = DEFINITION.match(line)
        companion = name and defined.get(name[1]) == len(found) - 1
        within = found and (_indent(line) > _indent(found[-1][1][0]) or line.startswith(("}", ")")))
        if found and (companion or within or CONTINUATION.match(line) or ONLY_COMMENT.match(line)):
            found[-1][1].append(line)
        elif not ONLY_COMMENT.match(line):
            found.append((number, [line]))
        if name:
            defined[name[1]] = len(found) - 1
    return [(number, "\n".join(lines)) for number, lines in found]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _values(config: dict[str, Any], arguments: list[str]) -> str:
    fields = {**config, "workingDir": config.get("workingDir") or exports.working_dir()}
    env = [_text(fields.get(name) or "") for name in ENV_FIELDS]
    return (
        f"val env = LeaderEnvironment({', '.join(env)}, {_map(config['configuration'])})\n"
        f"val args = Array[String]({', '.join(map(_text, arguments))})\n"
        f"val jobId = {_text(os.environ['LEADER_JOB_ID'])}\n"
        f"val leaderExports = {_map(exports.received())}\n"
        f"val leaderJobFolder = {_text(exports.job_folder())}\n"
    )


def _map(values: dict[str, Any]) -> str:
    return (
        f"Map[String, String]({', '.join(f'{_text(k)} -> {_text(v)}' for k, v in values.items())})"
    )


def _text(value: object) -> str:
    return json.dumps(value if isinstance(value, str) else json.dumps(value))
