"""What the operator lets jobs come from, and ask for. It holds for every role."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from leader.assembly.settings import Settings
from leader.core.plan import Plan, Step
from leader.definition import action_values, pod_patch
from leader.definition.git_login import without_credentials
from leader.errors import BadInput, Forbidden

REMOTE = re.compile(r"(https?|ssh|git)://[^/\s-]\S*|(\w[\w.-]*@)?\w[\w.-]*:(?!:|//)\S+", re.ASCII)
# A pod could mount any Secret, so a limit on those needs one on pods. These reach none.
HARMLESS_FIELDS = ("nodeSelector", "tolerations", "affinity", "containers.resources")
SPARK_EXECUTORS = "spark-executors"


def local_path(repo: str) -> str | None:
    """None for another machine's repository. Refuses what is neither, or can't be stored."""
    if without_credentials(repo) != repo:
        raise BadInput(
            "a submission is stored, so its address can't hold a login or a query: give the "
            "server's git a credential helper or an ssh key"
        )
    if repo.isprintable() and repo.startswith(("/", "file:///")):
        return (
            repo
            if repo.startswith("/")
            else unquote(repo.removeprefix("file://")).replace("\0", "")
        )
    if not repo.isprintable() or not REMOTE.fullmatch(repo):
        raise BadInput(f"{repo[:200]!r} is neither a repository's address nor an absolute path")
    return None


class Policy:
    def __init__(self, settings: Settings) -> None:
        self._repos: tuple[str, ...] | None = settings["allowed-repos"]
        self._secrets: tuple[str, ...] | None = settings["allowed-secrets"]
        self._fields: tuple[str, ...] | None = settings["allowed-pod"]
        if self._fields is None and self._secrets is not None:
            self._fields = HARMLESS_FIELDS
        self._own_patches = settings.preset("pod", pod_patch.read)
        presets = settings.preset("secrets", action_values.secrets)
        self._own_secrets = {reference for each in presets for reference in each.values()}

    def check_repo(self, repo: str, *, from_this_machine: bool = True) -> None:
        path = local_path(repo)
        if path and not from_this_machine:
            raise Forbidden(
                f"{repo} is a local path, which is taken only from the server's own machine: "
                "push the job, and give --repo its address"
            )
        if self._repos is None:
            return
        name = os.path.realpath(path) if path else repo
        # A server would resolve these to some other repository than the one that matched.
        devious = not path and re.search(r"[%\\#?]|(^|[/:])\.\.?(/|$)", name)
        if devious or not _matches(_bare(name), map(_bare, self._repos)):
            raise Forbidden(f"this server runs no jobs from {repo}{_allowed('repos', self._repos)}")

    def check_secrets(self, references: Iterable[str], who: str) -> None:
        for reference in references if self._secrets is not None else ():
            names = (reference, reference.partition("/")[0])
            if reference not in self._own_secrets and not any(
                _matches(e, self._secrets or ()) for e in names
            ):
                raise Forbidden(
                    f"{who} may not have the secret {reference}{_allowed('secrets', self._secrets)}"
                )

    def check_plan(self, plan: Plan) -> None:
        for step in plan.steps:
            self.check_secrets(step.secrets.values(), step.name)
            if self._fields is not None:
                self._check_pod(step, self._fields)

    def _check_pod(self, step: Step, allowed: tuple[str, ...]) -> None:
        if (step.starts_pods or step.spark_submit is not None) and SPARK_EXECUTORS not in allowed:
            raise Forbidden(
                f"{step.name} would get the right to make any pod, for Spark's executors. "
                f"On this server that needs {SPARK_EXECUTORS} in allowed-pod"
            )
        for patch in (each for each in step.patches if each not in self._own_patches):
            for path in _paths({**patch["spec"], "metadata": patch.get("metadata", {})}, ()):
                if not any(
                    path[: len(each)] == each for each in (tuple(f.split(".")) for f in allowed)
                ):
                    raise Forbidden(
                        f"{step.name} may not set {'.'.join(path)} in `pod`{_allowed('pod', allowed)}"
                    )


def _paths(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """To each thing that is set. A list's items share its path."""
    if isinstance(value, dict) and (value or path == ("metadata",)):
        for key, item in value.items():
            if (*path, key, item) != ("containers", "name", "main"):
                yield from _paths(item, (*path, key))
    elif isinstance(value, list) and value:
        for item in value:
            yield from _paths(item, path)
    else:
        yield path


def _matches(text: str, patterns: Iterable[str]) -> bool:
    """`*` stays within one part of a path, so that it can't pass for a host's name. `**` doesn't."""
    as_regex = (
        re.escape(each).replace(r"\*\*", ".*").replace(r"\*", "[^/:@]*") for each in patterns
    )
    return any(re.fullmatch(each, text) for each in as_regex)


def _bare(repo: str) -> str:
    return repo.rstrip("/").removesuffix(".git")


def _allowed(what: str, listed: Iterable[str] | None) -> str:
    return f" (allowed-{what}: {', '.join(listed or ()) or 'none'})"
