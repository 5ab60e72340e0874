"""Finds a job's files: those of one commit, or those of a folder as they are now."""

import os
from pathlib import Path, PurePosixPath

from msgspec import Struct

from leader.definition.source import git_fetch, git_lfs
from leader.definition.source.allowlist import SourceRestrictions
from leader.definition.source.checkout import Checkout
from leader.definition.source.folder_contents import FileEntry, Tree, collect
from leader.definition.source.git_credentials import without_credentials
from leader.definition.source.working_folder import WorkingFolder
from leader.errors import BadInput

DEFINITIONS = ("maki.yml", "maki.yaml")


class Files(Struct, frozen=True, kw_only=True):
    repo: str
    """Holds the address without credentials, so that it may be stored and shown."""
    commit: str | None
    snapshot: bool
    path: str
    tree: Tree
    folder: Path
    definition: str
    entries: dict[str, FileEntry]


def find_files(
    repo: str,
    ref: str | None,
    path: str,
    scratch: Path,
    restrictions: SourceRestrictions,
    checkout: Checkout | None = None,
) -> Files:
    relative = PurePosixPath(path)
    if relative.is_absolute() or ".." in relative.parts:
        raise BadInput(f"--path {path!r} must be a folder within the repository")
    remote = git_fetch.is_remote(repo)
    if not remote:
        repo = os.path.realpath(os.path.expanduser(repo))
        if not os.path.exists(repo):
            raise BadInput(f"there is no repository or folder at {repo}")
        if not os.path.isdir(repo) and ref is None:
            raise BadInput(f"{repo} is a file: give --repo the job's folder")
    shown = without_credentials(repo)
    tree: Tree
    if remote or ref is not None or _is_bare(Path(repo)):
        top = scratch.resolve() / "checkout"
        address, relative = _from_top(repo, relative) if not remote else (repo, relative)
        tree = checkout or Checkout(address, ref, top, restrictions.submodules)
        where = f"{shown} at {ref or 'its default branch'}"
        folder, definition = _job_folder(tree, tree.top, relative, where)
    else:
        installed = git_fetch.is_installed()
        tree = WorkingFolder(Path(repo), scratch) if installed else Tree(Path(repo))
        folder, definition = _job_folder(tree, Path(repo), relative, shown)
    entries, commit = contents(tree, folder, scratch, restrictions)
    return Files(
        repo=shown,
        commit=commit,
        snapshot=not isinstance(tree, Checkout),
        path=str(PurePosixPath(path)),
        tree=tree,
        folder=folder,
        definition=definition,
        entries=entries,
    )


def contents(
    tree: Tree, folder: Path, scratch: Path, restrictions: SourceRestrictions
) -> tuple[dict[str, FileEntry], str | None]:
    """Return the files of the job in `folder`, and the commit that has exactly those, if any."""
    commit: str | None
    if isinstance(tree, Checkout):
        names, commit = tree.names(folder), tree.commit
    else:
        if isinstance(tree, WorkingFolder):
            names, commit = tree.job_names(folder, DEFINITIONS), tree.commit_of(folder)
        else:
            names, commit = tree.names(folder), None
        names = _without_tools(list(names), folder, (*restrictions.leave_out, scratch))
    return git_lfs.with_content(collect(tree, folder, names), tree, restrictions.submodules), commit


def repository_of(repo: str) -> str:
    """Return the address that git takes for `--repo`, which may be a folder in a repository."""
    if git_fetch.is_remote(repo):
        return repo
    return _from_top(os.path.realpath(repo), PurePosixPath())[0]


def _is_bare(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _from_top(repo: str, path: PurePosixPath) -> tuple[str, PurePosixPath]:
    """Return the repository's top and the path from there, since `--repo` may be a folder in it."""
    folder = Path(repo)
    if _is_bare(folder) or not folder.is_dir():
        return repo, path
    for top in (folder, *folder.parents):
        if (top / ".git").exists():
            return str(top), PurePosixPath(folder.relative_to(top), path)
    return repo, path


def _job_folder(tree: Tree, top: Path, path: PurePosixPath, shown: str) -> tuple[Path, str]:
    folder = tree.resolve(top / path)
    if not folder.is_relative_to(top):
        raise BadInput(f"--path {str(path)!r} leads out of the repository")
    if not folder.is_dir():
        raise BadInput(f"there is no folder {str(path)!r} in {shown}")
    for name in DEFINITIONS:
        if (folder / name).is_file():
            return folder, name
    if isinstance(tree, WorkingFolder):
        tree.check_checked_out(folder)
    nearby = sorted(
        str(p.parent.relative_to(top))
        for glob in ("*", "*/*")
        for p in folder.glob(f"{glob}/maki.y*ml")
    )
    hint = f"; try --path {' or '.join(nearby[:3])}" if nearby else ""
    raise BadInput(f"there is no {path / DEFINITIONS[0]} in {shown}{hint}")


def _without_tools(names: list[str], folder: Path, own_folders: tuple[Path, ...]) -> list[str]:
    """Leave out Leader's own folders, and virtual environments."""
    within = [own.resolve() for own in own_folders if folder in own.resolve().parents]
    prefixes = tuple(f"{own.relative_to(folder)}/" for own in within)
    # A virtual environment works only where it was made.
    prefixes += tuple(
        name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg")
    )
    return [name for name in names if not name.startswith(prefixes)]
