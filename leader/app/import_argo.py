"""Imports Argo's workflows as job folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from leader.argo.actions.images import bare_name
from leader.argo.reading.catalog import KINDS, Catalog
from leader.argo.reading.sources import Sources
from leader.argo.report import Outcome
from leader.argo.translation import Translation
from leader.argo.writing import target
from leader.errors import BadInput


def import_argo(
    paths: Sequence[str],
    to: str,
    *,
    templates: Sequence[str] = (),
    images: Sequence[str] = (),
    force: bool = False,
) -> list[Outcome]:
    """Write a job folder for each workflow, and say what became of it. `images` holds FROM=TO."""
    mapped, sources = _image_map(images), Sources()
    catalog = Catalog(sources.read(paths), sources.read(templates))
    unreadable = [Outcome(file=each.place.file, problems=[each]) for each in sources.unreadable]
    if not catalog.workflows and not unreadable:
        raise BadInput(f"there is no {', '.join(KINDS[:-1])} or {KINDS[-1]} in {', '.join(paths)}")
    translation = Translation(catalog, mapped)
    target.write(Path(to), translation.files, force=force)
    outcomes = translation.outcomes()
    for each in outcomes:
        each.folder = os.path.join(to, each.folder or "")
    return [*outcomes, *unreadable]


def _image_map(pairs: Sequence[str]) -> dict[str, str]:
    found = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.partition("="))
        if not old or not new:
            raise BadInput(f"--map-image takes FROM=TO, as in alpine=mirror/alpine:3, not {pair!r}")
        found[bare_name(old)] = new
    return found
