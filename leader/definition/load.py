"""Loads a job: fetches its files, checks its definition, and returns its plan and its bundle."""

import re
from pathlib import Path

from msgspec import structs

from leader.core.model.plan import Library, Plan, Source
from leader.definition.compiler.job import LoadContext, read_maki
from leader.definition.parsing import deadline, file_errors, yaml_loader
from leader.definition.parsing.node import Node
from leader.definition.request import RunRequest
from leader.definition.source import bundle
from leader.definition.source.allowlist import SourceRestrictions
from leader.definition.source.checkout import Checkout
from leader.definition.source.job_files import JobFiles
from leader.definition.source.libraries import Libraries, SourceLibraries, StoredLibraries
from leader.definition.source.resolve import DEFINITIONS, find_files
from leader.errors import BadInput

COMMIT_ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


def load(
    request: RunRequest,
    scratch: Path,
    context: LoadContext,
    restrictions: SourceRestrictions | None = None,
    should_stop: deadline.ShouldStop | None = None,
    checkout: Checkout | None = None,
) -> tuple[Plan, Path]:
    """Return a job's plan and its bundle, which is written in the empty folder `scratch`.

    A `checkout` of the request's commit spares fetching that again.
    """
    if request.commit is not None and not COMMIT_ID.fullmatch(request.commit):
        raise BadInput(f"{request.commit[:100]!r} is not the full id of a commit")
    with deadline.limited(should_stop), file_errors.explained():
        revision = request.commit or request.branch
        restrictions = restrictions or SourceRestrictions()
        found = find_files(request.repo, revision, request.path, scratch, restrictions, checkout)
        source = Source(
            repo=found.repo,
            ref=request.branch,
            commit=found.commit,
            path=found.path,
            env=request.env,
            snapshot=found.snapshot,
            digest="",
        )
        folder, entries = bundle.readable(found.folder, found.entries, scratch / "with-lfs")
        files, libraries = (
            JobFiles(folder, entries, found.path),
            SourceLibraries(found, scratch, restrictions),
        )
        plan = _read(files, found.definition, libraries, source, context)
        fingerprints = bundle.write(entries | libraries.entries, scratch / "bundle.zip")
    source = structs.replace(
        source,
        digest=bundle.digest(fingerprints.values()),
        commit=source.commit if libraries.is_committed else None,
    )
    own = entries.keys() - {found.definition}
    code = bundle.digest(each for name, each in fingerprints.items() if name in own)
    return structs.replace(plan, source=source, code_digest=code), scratch / "bundle.zip"


def load_stored(plan: Plan, stored: Path, scratch: Path, context: LoadContext) -> Plan:
    """Load a job again from its stored bundle, with other parameters."""
    with deadline.limited(), file_errors.explained():
        folder, path = scratch.resolve() / "stored", plan.source.path
        libraries = StoredLibraries(folder, bundle.unpack(stored, folder), path, plan.libraries)
        files = JobFiles(folder, libraries.own_entries(), path)
        definition = next(filter(files.has, DEFINITIONS), DEFINITIONS[0])
        loaded = _read(files, definition, libraries, plan.source, context)
    # The pins describe the bundle, which has not changed.
    return structs.replace(loaded, code_digest=plan.code_digest, libraries=plan.libraries)


def stored_presets(plan: Plan) -> tuple[Node, ...]:
    return tuple(yaml_loader.parse(each.encode(), "the job's settings") for each in plan.presets)


def _read(
    files: JobFiles, definition: str, libraries: Libraries, source: Source, context: LoadContext
) -> Plan:
    default_name = Path(source.repo, source.path).name.removesuffix(".git") or "job"
    return read_maki(files.read(definition), files, libraries, source, default_name, context)


def fetch_again(
    source: Source,
    scratch: Path,
    repo: str | None,
    restrictions: SourceRestrictions,
    pins: tuple[Library, ...] = (),
) -> Path:
    """Fetch exactly the files that a job started with, for a machine that lacks its bundle."""
    with deadline.limited(), file_errors.explained():
        files = find_files(repo or source.repo, source.commit, source.path, scratch, restrictions)
        libraries = SourceLibraries(files, scratch, restrictions)
        for pin in pins:
            libraries.fetch_pinned(pin)
        fingerprints = bundle.write(files.entries | libraries.entries, scratch / "bundle.zip")
        if bundle.digest(fingerprints.values()) != source.digest:
            raise BadInput(f"the files in {files.repo} have changed since the job started")
    return scratch / "bundle.zip"
