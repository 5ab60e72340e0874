"""Fetches one commit of a repository, and checks it out."""

import os
import re
from collections.abc import Container, Iterable
from pathlib import Path

from leader.definition.parsing.diagnostics import suggest
from leader.definition.source.git_command import GitFailed, run
from leader.definition.source.git_command import is_installed as is_installed
from leader.definition.source.git_credentials import Remote, ways_to, without_credentials
from leader.errors import BadInput
from leader_executor.files import remove_tree

ANSWER_SECONDS = 12
# Whatever the user's own settings are, a link stays a link, no hook runs, and an LFS file stays
# a pointer until it is known that the job needs it.
PLAIN_FILES = (
    "-c", "core.symlinks=true", "-c", "core.hooksPath=/dev/null", "-c", "filter.lfs.smudge=",
    "-c", "filter.lfs.process=", "-c", "filter.lfs.required=false",
)  # fmt: skip


def absolute_address(repo: str) -> str:
    """Return a repository's address in a form that means the same from any working directory."""
    return repo if is_remote(repo) else os.path.realpath(os.path.expanduser(repo))


def is_remote(repo: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]*://|[^/]+:", repo)) and not os.path.exists(repo)


def is_on_this_machine(repo: str) -> bool:
    return repo.startswith("file://") or not is_remote(repo)


def check_out(repo: str, ref: str | None, folder: Path) -> tuple[str, Remote]:
    """Put the files of `ref`, or of the default branch, in a new folder, without submodules.

    It returns the commit, and the login that the repository's server accepted.
    """
    shown = without_credentials(repo)
    if repo.startswith("-") or not repo.isprintable():
        raise BadInput(f"{shown!r} is not a repository's address")
    if ref is not None and (not ref or re.search(r"^[-+]|[\x00-\x20:*?\[\\^~]|\.\.|@\{", ref)):
        raise BadInput(f"{ref!r} is not a branch, tag or commit")
    if not is_installed():
        raise BadInput(f"git is needed to read {shown}: install it")
    ways = ways_to(repo)
    folder.mkdir()
    try:
        _init(folder, "sha1")
        remote, listed = _list_refs(folder, ways, ref)
        if re.match(r"[0-9a-f]{64}\t", listed):
            remove_tree(folder / ".git")
            _init(folder, "sha256")
        commit = _fetch(folder, remote, ref, listed)
        run(folder, remote, *PLAIN_FILES, "checkout", "--quiet", "--detach", commit, "--")
        # Git LFS, and submodules with relative addresses, use this address.
        run(folder, remote, "config", "remote.origin.url", remote.address)
    except GitFailed as failure:
        raise failure.explained(repo) from None
    return commit, remote


class Heads:
    """Holds where a repository's branches and tags point, from one request to its server."""

    def __init__(self, repo: str, refs: Iterable[str | None], folder: Path) -> None:
        if not is_installed():
            raise BadInput(f"git is needed to read {repo}: install it")
        self._repo = repo
        try:
            _, listed = _list_refs(folder, ways_to(repo), *refs)
        except GitFailed as failure:
            raise failure.explained(repo) from None
        lines = (line.partition("\t") for line in listed.splitlines())
        self._commits = {name: commit for commit, _, name in lines}

    def commit_of(self, ref: str | None) -> str:
        """Return the commit of a branch, of a tag, or with None of the default branch."""
        if name := _full_name(ref, self._commits):
            # An annotated tag is listed twice, and the second line has its commit.
            return self._commits.get(f"{name}^{{}}", self._commits[name])
        if ref and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", ref):
            return ref
        raise _unknown_ref(self._repo, ref, set(self._commits))


def _init(folder: Path, algorithm: str) -> None:
    # Unlike --object-format, the variable does no harm in a git that is too old to know it.
    run(folder, Remote("", {"GIT_DEFAULT_HASH": algorithm}), "init", "--quiet", "--template=")


def _list_refs(folder: Path, ways: list[Remote], *refs: str | None) -> tuple[Remote, str]:
    """Return the first of `ways` that the server accepts, and the refs that it lists."""
    remote, *others = ways
    patterns = ("HEAD", "refs/heads/*", "refs/tags/*", *filter(None, refs))
    try:
        command = ("ls-remote", "--", remote.address, *patterns)
        return remote, run(folder, remote, *command, seconds=ANSWER_SECONDS)
    except GitFailed as failure:
        if not others or failure.is_passing:
            raise
    return _list_refs(folder, others, *refs)


def _full_name(ref: str | None, refs: Container[str]) -> str | None:
    # A branch comes first here, although git itself would prefer a tag.
    kinds = ("refs/heads/", "refs/tags/", "", "refs/remotes/", "refs/remotes/origin/")
    candidates = [kind + ref for kind in kinds] if ref else ["HEAD"]
    return next((name for name in candidates if name in refs), None)


def _fetch(folder: Path, remote: Remote, ref: str | None, listed: str) -> str:
    repo = remote.address
    refs = {line.partition("\t")[2] for line in listed.splitlines()}
    wanted = _full_name(ref, refs)
    if not wanted and not re.fullmatch(r"[0-9a-fA-F]{4,64}", ref or ""):
        raise _unknown_ref(repo, ref, refs)
    fetch = ("fetch", "--quiet", "--no-tags")
    try:
        run(folder, remote, *fetch, "--depth=1", "--", repo, wanted or str(ref))
        target = "FETCH_HEAD"
    except GitFailed as failure:
        if failure.is_passing:
            raise
        # The commit's id may be short, or the server may refuse shallow fetches.
        everything = ("+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*")
        run(folder, remote, *fetch, "--", repo, *([wanted] if wanted else everything))
        target = "FETCH_HEAD" if wanted else str(ref)
    try:
        return run(
            folder, remote, "rev-parse", "--verify", "--quiet", f"{target}^{{commit}}"
        ).strip()
    except GitFailed as failure:
        if failure.is_passing:
            raise
        raise _unknown_ref(repo, ref, refs) from None


def _unknown_ref(repo: str, ref: str | None, refs: set[str]) -> BadInput:
    shown = without_credentials(repo)
    names = sorted(
        name.split("/", 2)[2] for name in refs if name.count("/") > 1 and "^" not in name
    )
    if ref is None:
        advice = f"choose one with --branch, such as {names[0]!r}" if names else "it has no commits"
        return BadInput(f"{shown} has no default branch: {advice}")
    return BadInput(f"{shown} has no branch, tag or commit {ref!r}{suggest(ref, names)}")
