"""The way in: from where a job is kept, to its plan and its bundle."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from leader.core.plan import Plan, Source
from leader.definition import bundle, document
from leader.definition.environment import Environment
from leader.definition.frameworks import Frameworks
from leader.definition.maki import read_maki
from leader.definition.problems import Problems
from leader.definition.source import find_files
from leader.definition.values import Fields
from leader.errors import BadInput


@dataclass(frozen=True, kw_only=True)
class Request:
    repo: str = "."
    ref: str | None = None
    path: str = "."
    env: str = "default"


def load(
    request: Request,
    scratch: Path,
    *,
    defaults: Fields | None = None,
    leave_out: tuple[Path, ...] = (),
) -> tuple[Plan, Path]:
    """Checks the whole definition. The bundle is written in `scratch`, an empty folder."""
    with _file_errors():
        files = find_files(request.repo, request.ref, request.path, scratch, leave_out=leave_out)
        frameworks = Frameworks(
            files.folder, Environment(files.folder, request.env), frozenset(files.entries)
        )
        root = document.read(
            files.folder / files.definition, str(Path(files.path, files.definition))
        )
        name, steps = read_maki(root, frameworks, defaults, Problems())
        digest = bundle.write(files.entries, scratch / "bundle.zip")
    source = Source(
        repo=files.repo,
        ref=request.ref,
        commit=files.commit,
        path=files.path,
        env=request.env,
        snapshot=files.snapshot,
        digest=digest,
    )
    fallback = Path(files.repo, files.path).name.removesuffix(".git") or "job"
    return Plan(name=name or fallback, source=source, steps=steps), scratch / "bundle.zip"


def fetch_again(
    source: Source, scratch: Path, *, repo: str | None, leave_out: tuple[Path, ...]
) -> Path:
    """The very bytes that a job started with, for a machine that doesn't have them."""
    address = repo or source.repo
    with _file_errors():
        files = find_files(address, source.commit, source.path, scratch, leave_out=leave_out)
        if bundle.write(files.entries, scratch / "bundle.zip") != source.digest:
            raise BadInput(f"the files in {files.repo} have changed since the job started")
    return scratch / "bundle.zip"


@contextlib.contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"can't read the job's files: {error}") from None
