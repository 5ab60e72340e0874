"""Finds a job's files: those of one commit, or those of a folder as they are now."""

import functools
import os
from pathlib import Path, PurePosixPath

from msgspec import Struct

from leader.definition import bundle, git_source
from leader.definition.allowed import Bounds
from leader.definition.bundle import Entry
from leader.definition.git_login import without_credentials
from leader.errors import BadInput

DEFINITIONS = ("maki.yml", "maki.yaml")


class Files(Struct, frozen=True, kw_only=True):
    repo: str
    """As it may be stored and shown."""
    commit: str | None
    snapshot: bool
    path: str
    folder: Path
    definition: str
    entries: dict[str, Entry]


def find_files(repo: str, ref: str | None, path: str, scratch: Path, bounds: Bounds) -> Files:
    relative = PurePosixPath(path)
    if relative.is_absolute() or ".." in relative.parts:
        raise BadInput(f"--path {path!r} must be a folder within the repository")
    remote = git_source.is_remote(repo)
    if not remote:
        repo = os.path.realpath(os.path.expanduser(repo))
        if not os.path.exists(repo):
            raise BadInput(f"there is no repository or folder at {repo}")
        if not os.path.isdir(repo) and ref is None:
            raise BadInput(f"{repo} is a file: give --repo the job's folder")
    shown = without_credentials(repo)
    if remote or ref is not None or _is_bare(Path(repo)):
        top = scratch.resolve() / "checkout"
        address, relative = _from_top(repo, relative) if not remote else (repo, relative)
        commit: str | None = git_source.check_out(address, ref, top, bounds.submodules)
        folder, definition = _job_folder(top, relative, f"{shown} at {ref or 'its default branch'}")
        entries = bundle.collect(folder, bundle.walk(folder), repository=top, lister=bundle.walk)
        snapshot = False
    else:
        folder, definition = _job_folder(Path(repo), relative, shown)
        entries, commit = _snapshot(Path(repo), folder, scratch, bounds.leave_out)
        snapshot = True
    return Files(
        repo=shown,
        commit=commit,
        snapshot=snapshot,
        path=str(PurePosixPath(path)),
        folder=folder,
        definition=definition,
        entries=entries,
    )


def _is_bare(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _from_top(repo: str, path: PurePosixPath) -> tuple[str, PurePosixPath]:
    """Lets `--repo` be a folder within a repository, as it is when it defaults to the current one."""
    folder = Path(repo)
    for top in (folder, *folder.parents) if not _is_bare(folder) and folder.is_dir() else ():
        if (top / ".git").exists():
            return str(top), PurePosixPath(folder.relative_to(top), path)
    return repo, path


def _job_folder(top: Path, path: PurePosixPath, shown: str) -> tuple[Path, str]:
    folder = Path(os.path.realpath(top / path))
    if not folder.is_relative_to(top):
        raise BadInput(f"--path {str(path)!r} leads out of the repository")
    if not folder.is_dir():
        raise BadInput(f"there is no folder {str(path)!r} in {shown}")
    for name in DEFINITIONS:
        if (folder / name).is_file():
            return folder, name
    nearby = sorted(
        str(p.parent.relative_to(top))
        for glob in ("*", "*/*")
        for p in folder.glob(f"{glob}/maki.y*ml")
    )
    hint = f"; try --path {' or '.join(nearby[:3])}" if nearby else ""
    raise BadInput(f"there is no {path / DEFINITIONS[0]} in {shown}{hint}")


def _snapshot(
    repo: Path, folder: Path, scratch: Path, leave_out: tuple[Path, ...]
) -> tuple[dict[str, Entry], str | None]:
    top, commit = None, None
    lister: bundle.Lister = bundle.walk
    if git_source.is_installed():
        lister = functools.partial(git_source.list_files, scratch=scratch)
        names = git_source.list_files(folder, scratch, marker=DEFINITIONS)
        if git_source.is_in_repository(folder):
            top, commit = git_source.inspect_folder(folder)
    else:
        names = list(lister(folder))
    within = [own.resolve() for own in (*leave_out, scratch) if folder in own.resolve().parents]
    prefixes = tuple(f"{own.relative_to(folder)}/" for own in within)
    # A virtual environment works only where it was made.
    prefixes += tuple(
        name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg")
    )
    kept = (name for name in names if not name.startswith(prefixes))
    repository = top if top and repo.is_relative_to(top) else repo
    return bundle.collect(folder, kept, repository=repository, lister=lister), commit
