"""A program that was written against a release keeps working."""

import pytest

from tests.promises import surface


def check(name, facts):
    now, released = set(facts), surface.released(name)
    assert sorted(released - now) == [], "this breaks what was released"
    assert sorted(now - released) == [], "this is new: `make release` adds it to the snapshots"


@pytest.mark.parametrize("name", surface.SURFACES)
def test_what_was_released_is_still_there(name):
    check(name, surface.SURFACES[name]())


def test_the_commands_print_the_json_that_was_released(laptop):
    check("json", surface.printed(laptop))
