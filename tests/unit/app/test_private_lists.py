"""A page of jobs names no hidden job, even where it ends among them."""

import contextlib

from leader.adapters.stores.sqlite.store import SqliteStore
from leader.app.access.identity import Identity
from leader.app.access.rights import Visibility
from leader.app.queries import listing
from leader.config.teams import Team
from tests.support.stored_jobs import add

OUTSIDER = Visibility(Identity(name="ann", role="viewer"), {"pay": Team(private=True)})


def test_paging_gives_each_visible_job_once_and_no_cursor_names_another(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_READ", 4)
    with contextlib.closing(SqliteStore(tmp_path / "leader.db")) as store:
        for n in range(30):
            is_open = n % 7 < 2
            # Each two have the same time, so the id has to settle their order.
            add(
                store,
                f"{n:02}-{'open' if is_open else 'hush'}",
                float(n // 2),
                team=None if is_open else "pay",
            )

        pages = [listing.Listing(store).page(listing.Filter(), 2, None, OUTSIDER)]
        while cursor := pages[-1]["next"]:
            pages.append(listing.Listing(store).page(listing.Filter(), 2, cursor, OUTSIDER))

    ids = [job["id"] for page in pages for job in page["jobs"]]
    assert ids == [f"{n:02}-open" for n in reversed(range(30)) if n % 7 < 2]
    assert "hush" not in str(pages)
