"""`artifacts`: lists or downloads what actions have kept."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from leader.cli import keeping, terminal
from leader.cli.reading import find_action
from leader.cli.settings import Settings
from leader.core.briefing import archives_of
from leader.core.records import Archive, JobState, Product
from leader.errors import BadInput, Unavailable
from leader.ports.storage import Storage
from leader.runtime import journal
from leader_executor import archive as archives
from leader_executor import wire


class Kept(NamedTuple):
    action: str
    folder: str
    archive: Archive


def artifacts(
    settings: Settings,
    prefix: str,
    action: str | None,
    *,
    to: str | None,
    attempt: int | None,
    as_json: bool,
) -> int:
    with contextlib.ExitStack() as stack:
        store = keeping.open_store(settings, stack)
        state, _ = journal.load(store, journal.resolve_id(store, prefix))
    storage, files = keeping.job_storage(settings, state.job), []
    for kept in _chosen(state, action, attempt):
        with _reading(state, storage, kept):
            files += _index(storage, kept)
            if to is not None:
                _download(storage, kept, Path(to))
    if as_json:
        terminal.out().json(files)
    elif not files:
        terminal.note(f"{action or state.job.id} has no artifacts.")
    elif to is not None:
        terminal.out().line(f"{len(files)} file{'s' * (len(files) != 1)} in {to}")
    else:
        rows = (
            f"{_show_bytes(each['size']):>10}  {each['folder']}/{each['path']}" for each in files
        )
        terminal.out().line(
            "\n".join(terminal.harmless(row).replace("\n", "\ufffd") for row in rows)
        )
    return 0


def _chosen(state: JobState, name: str | None, attempt: int | None) -> list[Kept]:
    if name is None and attempt:
        raise BadInput("--attempt needs an ACTION")
    actions = list(state.in_order()) if name is None else [find_action(state, name)]
    if name is not None:
        actions += state.instances_of(actions[0])
    if name is not None and attempt:
        if attempt > len(attempts := state.attempts[name]):
            raise BadInput(f"{name} has no attempt {attempt}: it has had {len(attempts)}")
        actions = [
            structs.replace(actions[0], product=Product(archive=attempts[attempt - 1].archive))
        ]
    return [
        Kept(each.name, *found)
        for each in actions
        if not each.instances
        for found in archives_of(state, each)
    ]


@contextlib.contextmanager
def _reading(state: JobState, storage: Storage, kept: Kept) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        placement = state.job.placement
        raise Unavailable(
            f"the artifacts of {kept.action} are not in {storage.location}. The job kept them in "
            f"{placement.storage} on {placement.host}"
        ) from None
    except (archives.BadArtifacts, OSError) as error:
        raise Unavailable(f"the artifacts of {kept.action} can't be had: {error}") from None


def _bytes(storage: Storage, archive: Archive, start: int) -> Iterator[bytes]:
    for part, size in wire.parts(archive.name, archive.size):
        if start < size:
            yield from storage.artifacts.read(part, start)
        start = max(start - size, 0)


def _index(storage: Storage, kept: Kept) -> list[dict[str, Any]]:
    data = b"".join(_bytes(storage, kept.archive, kept.archive.index))
    if len(data) != kept.archive.size - kept.archive.index:
        raise archives.BadArtifacts("they are damaged")
    return [
        {"action": kept.action, "folder": kept.folder, "path": path, "size": size, "sha256": digest}
        for path, size, digest in archives.read_index(data)
    ]


def _download(storage: Storage, kept: Kept, to: Path) -> None:
    """Nothing appears until the checksum has held, and no link that is there already is followed."""
    try:
        to.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"--to {to}: {error.strerror}") from None
    with tempfile.TemporaryDirectory(prefix=".leader-", dir=to) as staging:
        target = f"{staging}/{kept.folder}"
        archives.unpack(_bytes(storage, kept.archive, 0), target, kept.archive.digest)
        for parent, folders, files in os.walk(staging):
            place = to / os.path.relpath(parent, staging)
            for name in folders:
                if (place / name).is_symlink():
                    raise BadInput(f"{place / name} is a link: download to another folder")
                (place / name).mkdir(exist_ok=True)
            for name in files:
                os.replace(Path(parent, name), place / name)


def _show_bytes(size: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
