import pytest

from leader.server.background.branch_poller import interval_for


@pytest.mark.parametrize(
    ("repositories", "configured", "seconds"),
    [(1, None, 60), (16, None, 60), (50, None, 180), (50, 10.0, 10)],
)
def test_many_repositories_are_polled_less_often_unless_a_setting_says_when(
    repositories, configured, seconds
):
    assert interval_for(repositories, configured) == seconds
