"""Masks what looks like a credential in an action's variables, command and files.

The values of `secrets` never reach the store. This is for those that were put in `env` or in a
parameter, so that a screenshot or a pasted report doesn't give them away.
"""

import re
from collections.abc import Mapping

MASK = "***"
# A shorter value would be found inside ordinary words.
MIN_SEARCHED = 6

_WORD = (
    r"(?:password|passwd|passphrase|secret|token|credentials?|webhook(?:[_-]?url)?|authorization"
    r"|(?:api|access|account|private|secret|signing|encryption|license)[_-]?key)"
)
_NAME = re.compile(rf"(?i)(?:{_WORD}|[_-](?:pass|pwd|auth|pat))(?:[_-]?(?:\d+|base|b64|json))?$")
# A switch, a file, a variable or an expression that is not filled in gives nothing away.
_HARMLESS = re.compile(r"(?i)(?:true|false|yes|no|none|null|[01]|\.{0,2}/[\w./-]*\.\w+|\$\{\{.*)?")
_VALUE = r"""(?P<value>(?<=")[^"\n$][^"\n]*|(?<=')[^'\n]+|[^\s"'$;&,(){}\[\]-][^\s"';&,]*)"""
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"://[^\s/:@]{0,200}:(?P<value>[^\s/$][^\s/]{0,500})@",
        r"(?i)\b(?:Bearer|Authorization: (?:Basic|token)) (?P<value>[\w.~+/=-]{8,})",
        rf"""(?i)(?:{_WORD}|\bpwd|\bsig|signature)["']?(?:=| = |: ?)["']?(?!Bearer|Basic){_VALUE}""",
        rf"""(?i)(?<!\S)--[a-z-]{{0,30}}{_WORD} ["']?{_VALUE}""",
        r"hooks\.slack\.com/services/(?P<value>[\w/]+)",
        r"(?s)PRIVATE KEY-----\n?(?P<value>.+?)\n?(?:-----END|\Z)",
        r"(?<![\w-])(?P<value>(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|hf_|AIza)"
        r"[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)",
    )
]


class Masker:
    """Masks the values of variables that are named like credentials, wherever else they appear too."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        known = {value for name, value in variables.items() if _is_credential(name, value)}
        self._known = sorted((v for v in known if len(v) >= MIN_SEARCHED), key=len, reverse=True)

    def variable(self, name: str, value: str) -> str:
        return MASK if _is_credential(name, value) else self.text(value)

    def words(self, words: list[str]) -> list[str]:
        """Mask a command's words, including the one after a flag such as `--password`."""
        return [
            self.variable(before, word)
            if before.startswith("--") and not word.startswith("--")
            else self.text(word)
            for before, word in zip(["", *words], words, strict=False)
        ]

    def text(self, text: str) -> str:
        for value in self._known:
            text = text.replace(value, MASK)
        for pattern in _PATTERNS:
            text = pattern.sub(_masked_value, text)
        return text


def masked_values(variables: Mapping[str, str]) -> dict[str, str]:
    masker = Masker(variables)
    return {name: masker.variable(name, value) for name, value in variables.items()}


def _is_credential(name: str, value: str) -> bool:
    return bool(_NAME.search(name)) and not _HARMLESS.fullmatch(value)


def _masked_value(found: re.Match[str]) -> str:
    start, end = (position - found.start() for position in found.span("value"))
    return (
        found[0]
        if _HARMLESS.fullmatch(found["value"])
        else found[0][:start] + MASK + found[0][end:]
    )
