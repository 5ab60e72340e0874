"""Says where each file goes in any storage. These paths are below INSTALLATION/:

cache/KEY                               an entry of the cache
SLUG/bundle-DIGEST.zip                  the job's files
SLUG/artifacts/ARCHIVE.N                a part of an archive
SLUG/environments/NAME                  the record of installed requirements, which are an archive too
SLUG/logs/ACTION/ATTEMPT.OFFSET.log     a segment of a log. Segments may overlap, or leave gaps
SLUG/logs/ACTION/ATTEMPT.OFFSET.X.log   the same, where each writer has names of its own
"""

from collections.abc import Mapping
from typing import NamedTuple

from leader.core.model.names import label
from leader_executor import wire

CACHE = "cache"
ARTIFACTS = "artifacts"
ENVIRONMENTS = "environments"
READ_BYTES = wire.CHUNK_BYTES


class Segment(NamedTuple):
    start: int
    end: int
    name: str


def logs(action: str) -> str:
    return f"logs/{label(action)}"


def segment_name(attempt: int, offset: int, writer: str = "") -> str:
    return f"{attempt}.{offset}.{writer}.log" if writer else f"{attempt}.{offset}.log"


def segments(sizes: Mapping[str, int]) -> list[Segment]:
    """Return a log's segments, given the names and sizes of one attempt's files."""
    starts = ((name, name.split(".")[1]) for name in sizes if name.endswith(".log"))
    return sorted(
        Segment(int(at), int(at) + sizes[name], name) for name, at in starts if at.isdecimal()
    )


def segment_from(listed: list[Segment], offset: int) -> Segment | None:
    """Return the first segment that has bytes at `offset` or later."""
    return next((each for each in listed if each.end > max(offset, each.start)), None)


def length_without_gaps(listed: list[Segment]) -> int:
    held = 0
    for segment in listed:
        held = max(held, segment.end) if segment.start <= held else held
    return held
