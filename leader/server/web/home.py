"""Chooses and orders the rows of the home page."""

from collections.abc import Callable

from leader.app.access.rights import Visibility
from leader.app.pipelines.overview import Overview
from leader.runtime.events import Json

ROWS_A_PAGE = 50
MAX_MESSAGE = 300
# What stops a pipeline's work comes before what only threatens it.
BY_URGENCY = (
    "failed", "approval", "blocked", "late", "load-error", "fetch-error", "no-upstream", "channel",
)  # fmt: skip
FILTERS: dict[str, Callable[[Json], bool]] = {
    "all": lambda _: True,
    "attention": lambda entry: bool(entry["attention"]),
    "running": lambda entry: entry["running"] > 0,
    "paused": lambda entry: entry["paused"],
}
SHOWN = (
    "name", "kind", "repo", "branch", "path", "owner", "team", "paused", "triggers", "next_slot",
    "usual_seconds", "runs", "queued", "running",
)  # fmt: skip
SEARCHED = ("name", "repo", "path", "owner", "team")


def home(overview: Overview, visibility: Visibility, search: str, show: str, offset: int) -> Json:
    """Describe one page of pipelines, with those first that need a person."""
    visible = visible_entries(overview, visibility)
    words = search.casefold().split()
    found = [entry for entry in visible if _has_all(entry, words)] if words else visible
    matching = sorted(filter(FILTERS.get(show, FILTERS["all"]), found), key=_urgency)
    # A filter may come to match fewer rows while a later page is open.
    offset = min(offset, max(len(matching) - 1, 0) // ROWS_A_PAGE * ROWS_A_PAGE)
    shown = matching[offset : offset + ROWS_A_PAGE]
    return {
        "total": len(visible),
        "counts": {name: sum(map(fits, found)) for name, fits in FILTERS.items()},
        "matching": len(matching),
        "offset": offset,
        "page_size": ROWS_A_PAGE,
        "rows": [_row(overview.with_history(entry)) for entry in shown],
    }


def visible_entries(overview: Overview, visibility: Visibility) -> list[Json]:
    entries = overview.entries()
    teams = set(filter(visibility.includes, {entry["team"] for entry in entries}))
    return [entry for entry in entries if entry["team"] in teams]


def _has_all(entry: Json, words: list[str]) -> bool:
    text = " ".join(entry[field] or "" for field in SEARCHED).casefold()
    return all(word in text for word in words)


def _urgency(entry: Json) -> int:
    return min(map(_rank, entry["attention"]), default=len(BY_URGENCY) + 1)


def _rank(item: Json) -> int:
    return BY_URGENCY.index(item["kind"]) if item["kind"] in BY_URGENCY else len(BY_URGENCY)


def _row(entry: Json) -> Json:
    attention = sorted(entry["attention"], key=_rank)
    return {
        **{field: entry[field] for field in SHOWN},
        "attention": [{**each, "message": each["message"][:MAX_MESSAGE]} for each in attention],
    }
