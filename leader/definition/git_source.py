"""Git: checks out one commit, through GitPython, and lists a folder's files."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from leader.definition.allowed import is_allowed_repo, listing
from leader.definition.git_login import Remote, ways_to, without_credentials
from leader.definition.problems import suggest
from leader.errors import BadInput, Forbidden, LeaderError, Unavailable

ANSWER_SECONDS = 12
FETCH_SECONDS = 900
STALL_SECONDS = 30
UNREACHABLE = re.compile(
    "failed to connect|couldn't connect|connection (refused|reset|timed out)|unable to connect"
    "|no route to host|network is unreachable|timed out|did not complete in|too slow"
    "|returned error: 5",
    re.IGNORECASE,
)
GITLINK = "160000 "
SSH_VERDICT = re.compile(r"Host key verification failed|Permission denied \(")
# Set when Leader is run from a git hook, and they would point git at another repository.
INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "100",
    "GIT_HTTP_LOW_SPEED_TIME": str(STALL_SECONDS),
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}


class GitFailed(Exception):
    pass


def is_installed() -> bool:
    return shutil.which("git") is not None


def is_remote(repo: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]*://|[^/]+:", repo)) and not os.path.exists(repo)


def check_out(repo: str, ref: str | None, folder: Path, allowed: tuple[str, ...] | None) -> str:
    """Puts the files of `ref`, or of the default branch, in a new folder. Returns the commit.

    `allowed` limits where submodules may come from.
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
        _git(folder, ways[0], "init", "--quiet", "--template=")
        remote, listed = _list_refs(folder, ways, ref)
        commit = _fetch(folder, remote, ref, listed)
        _git(folder, remote, "checkout", "--quiet", "--detach", commit, "--")
        if (folder / ".gitmodules").is_file():
            # Relative addresses go by this one.
            _git(folder, remote, "config", "remote.origin.url", remote.address)
            _check_out_submodules(folder, remote, allowed)
    except GitFailed as failure:
        raise _explained(shown, str(failure)) from None
    return commit


def list_files(folder: Path, scratch: Path, *, marker: tuple[str, ...] = ()) -> list[str]:
    """The files below `folder` that git doesn't ignore. A nested repository is one entry.

    If none of `marker` is listed, an enclosing repository ignores the folder, and has no say.
    """
    command = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if is_in_repository(folder):
        with contextlib.suppress(GitFailed):
            names = _look(folder, *command).split("\0")[:-1]
            if not marker or set(marker) & set(names):
                return names
    try:
        _look(scratch, "init", "--quiet", "--bare", "--template=", "empty.git")
        return _look(folder, f"--git-dir={scratch}/empty.git", "--work-tree=.", *command).split(
            "\0"
        )[:-1]
    except GitFailed as failure:
        raise BadInput(f"can't list the files in {folder}: {failure}") from None


def is_in_repository(folder: Path) -> bool:
    return any((parent / ".git").exists() for parent in (folder, *folder.parents))


def inspect_folder(folder: Path) -> tuple[Path | None, str | None]:
    """The top of the repository around `folder`, and its commit if nothing there has changed."""
    try:
        top, commit = _look(folder, "rev-parse", "--show-toplevel", "HEAD").splitlines()
        changed = _look(folder, "status", "--porcelain", "--", ".")
        tracked = _look(folder, "ls-files", "--", "maki.y*ml")
    except (GitFailed, ValueError):
        return None, None
    return Path(top), commit if tracked and not changed else None


def _list_refs(folder: Path, ways: list[Remote], ref: str | None) -> tuple[Remote, str]:
    """Also returns the first of `ways` that the server accepts."""
    remote, *others = ways
    patterns = ("HEAD", "refs/heads/*", "refs/tags/*", *([ref] if ref else []))
    try:
        command = ("ls-remote", "--", remote.address, *patterns)
        return remote, _git(folder, remote, *command, seconds=ANSWER_SECONDS)
    except GitFailed as failure:
        if not others or UNREACHABLE.search(str(failure)):
            raise
    return _list_refs(folder, others, ref)


def _fetch(folder: Path, remote: Remote, ref: str | None, listed: str) -> str:
    repo = remote.address
    refs = {line.partition("\t")[2] for line in listed.splitlines()}
    # Git itself would prefer the tag.
    kinds = ("refs/heads/", "refs/tags/", "", "refs/remotes/", "refs/remotes/origin/")
    candidates = [kind + ref for kind in kinds] if ref else ["HEAD"]
    wanted = next((name for name in candidates if name in refs), None)
    if not wanted and not re.fullmatch(r"[0-9a-fA-F]{4,64}", ref or ""):
        raise _unknown_ref(repo, ref, refs)
    fetch = ("fetch", "--quiet", "--no-tags")
    try:
        _git(folder, remote, *fetch, "--depth=1", "--", repo, wanted or str(ref))
        target = "FETCH_HEAD"
    except GitFailed as failure:
        if UNREACHABLE.search(str(failure)):
            raise
        # A short commit id, or a server that refuses shallow fetches.
        everything = ("+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*")
        _git(folder, remote, *fetch, "--", repo, *([wanted] if wanted else everything))
        target = "FETCH_HEAD" if wanted else str(ref)
    try:
        return _git(
            folder, remote, "rev-parse", "--verify", "--quiet", f"{target}^{{commit}}"
        ).strip()
    except GitFailed:
        raise _unknown_ref(repo, ref, refs) from None


def _check_out_submodules(folder: Path, remote: Remote, allowed: tuple[str, ...] | None) -> None:
    """A level at a time, so that each address is seen before it is fetched."""
    _git(folder, remote, "submodule", "--quiet", "init")
    for entry in _git(folder, remote, "config", "--local", "--list", "-z").split("\0"):
        key, _, address = entry.partition("\n")
        if re.fullmatch(r"submodule\..*\.url", key) and not is_allowed_repo(address, allowed):
            raise Forbidden(
                f"no submodule may come from {without_credentials(address)}{listing('repos', allowed)}"
            )
    # A remote repository may not name a folder on this machine.
    local = not is_remote(remote.address) or remote.address.startswith("file://")
    options = ["-c", f"protocol.file.allow={'always' if local else 'never'}"]
    _git(folder, remote, *options, "submodule", "--quiet", "update")
    for entry in _git(folder, remote, "ls-files", "--stage", "-z").split("\0"):
        nested = folder / entry.partition("\t")[2]
        if entry.startswith(GITLINK) and (nested / ".gitmodules").is_file():
            _check_out_submodules(nested, remote, allowed)


def _unknown_ref(repo: str, ref: str | None, refs: set[str]) -> BadInput:
    shown = without_credentials(repo)
    names = sorted(
        name.split("/", 2)[2] for name in refs if name.count("/") > 1 and "^" not in name
    )
    if ref is None:
        advice = f"choose one with --branch, such as {names[0]!r}" if names else "it has no commits"
        return BadInput(f"{shown} has no default branch: {advice}")
    return BadInput(f"{shown} has no branch, tag or commit {ref!r}{suggest(ref, names)}")


def _explained(shown: str, text: str) -> LeaderError:
    if UNREACHABLE.search(text):
        cause = "it does not answer" if "did not complete in" in text else text
        return Unavailable(f"the git server of {shown} can't be reached: {cause}")
    if "terminal prompts disabled" in text:
        text = "it doesn't exist, or needs a login: give git one through a credential helper"
    elif "Host key verification failed" in text:
        text = "its host key is unknown, or has changed: put the right one in ssh's known_hosts"
    elif "Permission denied (" in text:
        text += " Give ssh a key that needs no passphrase, or an agent that holds it"
    return BadInput(f"can't read the repository {shown}: {text}")


def _git(folder: Path, remote: Remote, *arguments: str, seconds: int = FETCH_SECONDS) -> str:
    import git

    # In a session of its own, ssh has no terminal to prompt on, and a timeout can end it too.
    running = git.Git(folder).execute(
        _command(arguments),
        as_process=True,
        env=VARIABLES | remote.variables,
        start_new_session=True,
    )
    assert running.proc is not None
    return _finish(running.proc, seconds)


def _look(folder: Path, *arguments: str) -> str:
    """For a folder as it is, which takes git less time than GitPython takes to import."""
    process = subprocess.Popen(
        _command(arguments),
        cwd=folder,
        env={**os.environ, **VARIABLES, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    return _finish(process, FETCH_SECONDS)


def _command(arguments: tuple[str, ...]) -> list[str]:
    unset = [word for name in INHERITED if name in os.environ for word in ("-u", name)]
    command = ["git", "-c", "core.autocrlf=false", "-c", "protocol.ext.allow=never", *arguments]
    return ["env", *unset, *command] if unset else command


def _finish(process: "subprocess.Popen[bytes]", seconds: int) -> str:
    try:
        output, errors = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        raise GitFailed(f"git did not complete in {seconds} s") from None
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if process.returncode:
        lines = without_credentials(errors.decode(errors="replace")).strip().splitlines()
        # ssh may say much before it comes to the point.
        lines = [line for line in lines if SSH_VERDICT.search(line)][:1] or lines
        raise GitFailed(" ".join(line.removeprefix("fatal: ").strip() for line in lines[:2]))
    return os.fsdecode(output)
