"""Translates what a container runs: its command, or its script, which becomes a file."""

import posixpath
import re
import sys

from leader.argo.actions import python_scripts, shell_scripts
from leader.argo.actions.variables import Pieces, Variables
from leader.argo.expressions import tags, values
from leader.argo.expressions.tags import Tag
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.catalog import file_name
from leader.argo.reading.fields import Fields
from leader.argo.report import Untranslatable

SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
ENDINGS = {
    "python": ".py",
    "node": ".js",
    "ruby": ".rb",
    "perl": ".pl",
    "Rscript": ".R",
    "pwsh": ".ps1",
}
MAX_INLINE_LINES = 4
_SETTINGS = frozenset(("errexit", "nounset", "pipefail", "verbose", "xtrace"))


def _program(argv: list[str]) -> str:
    """Return the name of the program that a command runs, without its folder and its version."""
    names = [posixpath.basename(word).rstrip("0123456789.") for word in argv[:2]]
    return next((name for name in names if name in SHELLS or name in ENDINGS), "")


def _without_c(option: str) -> list[str]:
    return [] if option == "-c" else [option.replace("c", "")]


def _c_option(argv: list[str]) -> int | None:
    """Return the position of a shell's own -c. One after a script's name is that script's."""
    if (shell := _program(argv)) not in SHELLS:
        return None
    for at in range(1 if _program(argv[:1]) == shell else 2, len(argv)):
        if re.fullmatch(r"-[a-z]*c[a-z]*", argv[at]):
            return at
        is_options_value = re.fullmatch(r"[-+][a-z]*[oO]", argv[at - 1]) or argv[at] in _SETTINGS
        # Only what follows it tells whether a tag stands for an option, or for a script's name.
        is_option = argv[at].startswith(("-", "+")) or (
            argv[at].startswith("{{") and _SETTINGS.intersection(argv[at + 1 : at + 2])
        )
        if not is_option and not is_options_value:
            break
    return None


class Commands:
    def __init__(self, scope: Scope, variables: Variables) -> None:
        self._scope = scope
        self._variables = variables
        self._template = scope.callers[-1]

    def of_container(self, container: Fields) -> Keys:
        command, args = container.texts("command"), container.texts("args")
        argv = [*command, *args]
        with container.translating("args" if args else "command"):
            if command and (option := _c_option(argv[:-1])):
                return self._shell_command(argv, option)
            if command and len(args) > 3:
                return {"command": self._words(command), "args": self._words(args)}
            return {"command" if command else "args": self._words(argv)}
        return {"command": ["false"]}

    def of_script(self, script: Fields) -> Keys:
        argv, source = [*script.texts("command"), *script.texts("args")], script.text("source")
        with script.translating("source"):
            if not source:
                return self.of_container(script)
            if "command" not in script:
                # The entry point starts in the image's own folder, so the path must be absolute.
                path = f"/tmp/{file_name(self._template.name)}"
                files = {path: self._variables.word(self._scope.translate(source))}
                return {"args": [*self._words(argv), path], "files": files}
            program = _program(argv)
            if _c_option(argv) == len(argv) - 1:
                if source.startswith("#!") and _program(source[2:].split()) != program:
                    raise Untranslatable("its #! line chooses the program: name that in `command`")
                argv = [*argv[:-1], *_without_c(argv[-1])]
            pieces = self._settled(list(tags.split(source, self._scope.lookup)))
            text = self._with_variables(pieces, program)
            return {"command": self._words(argv), **self._file(pieces, text, program)}
        return {"command": ["false"]}

    def _words(self, argv: list[str]) -> list[str]:
        return [self._variables.word(tags.flattened(self._variables.pieces(word))) for word in argv]

    def _shell_command(self, argv: list[str], option: int) -> Keys:
        at = next((n for n in range(option + 1, len(argv)) if argv[n][:1] != "-"), len(argv) - 1)
        shell, rest = self._words(argv[:at]), self._words(argv[at + 1 :])
        pieces = self._settled(self._variables.pieces(argv[at]))
        text = self._with_variables(pieces, _program(argv))
        if text is not None and "${{" not in text:
            # `run` adds -e and pipefail, which change nothing for a single command.
            is_single = not re.search(r"[;&|\n`]|\$\(|^\s*(\.|eval|source)\s", text.strip())
            if (
                is_single
                and text.strip()
                and not rest
                and shell in (["sh", "-c"], ["/bin/sh", "-c"])
            ):
                return {"run": text.strip()}
            if rest or text.strip().count("\n") < MAX_INLINE_LINES:
                return {"command": [*shell, text, *rest]}
        if rest and re.search(r"\$\{?0", argv[at]):
            raise Untranslatable("its script reads $0 and has a value pasted in: use a variable")
        shell[option : option + 1] = _without_c(shell[option])
        return {"command": shell, **self._file(pieces, text, _program(argv)), "args": rest[1:]}

    def _settled(self, pieces: Pieces) -> Pieces:
        """Paste in each value that is written out, unless other calls of the template give others."""
        owner, name, _ = self._template
        is_shared = owner.local_calls[name] > 1
        found: Pieces = []
        for piece in pieces:
            is_text = isinstance(piece, Tag) and not (
                is_shared and piece.name.startswith("inputs.param")
            )
            text = values.constant(piece.value) if isinstance(piece, Tag) and is_text else None
            found.append(piece if text is None else text)
        return found

    def _with_variables(self, pieces: Pieces, program: str) -> str | None:
        """Return a script that reads its values from variables, or None if there is no such script."""
        written = "".join(piece for piece in pieces if isinstance(piece, str))
        if not any(isinstance(piece, Tag) for piece in pieces):
            return written
        if program == "zsh" or program not in (*SHELLS, "python"):
            return None
        rewrite = (
            python_scripts.with_variables if program == "python" else shell_scripts.with_variables
        )
        return rewrite(pieces, lambda tag: self._variables.carrying(tag, written))

    def _file(self, pieces: Pieces, text: str | None, program: str) -> Keys:
        ending = ".sh" if program in SHELLS else ENDINGS.get(program, "")
        owner, name, _ = self._template
        stem = file_name(name)
        # Python would import the script in place of a module with its name.
        is_module = stem in sys.stdlib_module_names or re.search(
            rf"(import|from) {re.escape(stem)}\b", owner.text
        )
        if program == "python" and is_module:
            stem += "-script"
        return script_file(
            self._scope,
            self._variables,
            stem,
            ending,
            tags.flattened(pieces) if text is None else (text,),
        )


def script_file(
    scope: Scope, variables: Variables, stem: str, ending: str, text: values.Text
) -> Keys:
    """Return the keys that give a command its file, which is filled in at run time if it has values."""
    if (whole := values.constant(text)) is not None:
        return {"file": scope.folder.add_script(stem, ending, whole)}
    name = file_name(stem) + ending
    return {"file": name, "files": {name: variables.word(text)}}
