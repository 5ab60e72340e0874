"""Who builds an environment, and who may fetch it."""

import pytest

from leader.adapters.storage.folder import FolderStorage
from leader.core.model.plan import ActionSpec, Resources
from leader.runtime.protocol.environments import LEASE_SECONDS, Environments
from leader.runtime.protocol.messages import (
    ClaimEnvironment,
    ReleaseEnvironment,
    RenewEnvironment,
    StoredEnvironment,
)

ARCHIVE = StoredEnvironment("a.environment-0", 1, "0" * 64)


class Leader:
    def __init__(self, root, slug="job"):
        self.now = 0
        self.environments = Environments("secret", FolderStorage(root, "i", slug), lambda: self.now)

    def request(self, kind, container, spec=None, **fields):
        spec = ActionSpec(name="a", argv=(), size=Resources(1, 1), **(spec or {}))
        return kind(container, "0" * 32, **self.environments.grant(container, spec), **fields)

    def claim(self, container, **spec):
        request = self.request(ClaimEnvironment, container, spec, ticket="t")
        return self.environments.answer(request)["answer"]

    def release(self, container, **fields):
        self.environments.answer(self.request(ReleaseEnvironment, container, ticket="t", **fields))


@pytest.fixture
def leader(tmp_path):
    leader = Leader(tmp_path)
    assert [leader.claim(each) for each in "aba"] == ["build", "wait", "build"]
    return leader


def test_a_later_leader_waits_for_the_builder_and_finds_its_archive(leader, tmp_path):
    second = Leader(tmp_path)
    assert second.claim("b") == "wait"
    second.release("a", archive=ARCHIVE)
    assert Leader(tmp_path).claim("b") == "fetch"


def test_a_builder_is_replaced_when_it_is_silent_or_has_stopped(leader):
    leader.now = LEASE_SECONDS - 1
    leader.environments.answer(leader.request(RenewEnvironment, "a"))
    leader.now += 2
    assert leader.claim("b") == "wait"
    leader.now += LEASE_SECONDS
    assert [leader.claim(each) for each in "bc"] == ["build", "wait"]
    leader.environments.note_stopped("b")
    assert leader.claim("c") == "build"


def test_nobody_waits_after_two_failures(leader):
    leader.release("a", failed=True)
    assert [leader.claim(each) for each in "bc"] == ["build", "wait"]
    leader.release("b", failed=True)
    assert [leader.claim(each) for each in "cd"] == ["build", "build"]
    leader.release("d", archive=ARCHIVE)
    assert leader.claim("e") == "fetch"


def test_each_installs_what_cannot_be_stored(leader):
    leader.release("a")
    assert leader.claim("b") == "install"


def test_another_job_image_or_library_shares_nothing(leader, tmp_path):
    leader.release("a", archive=ARCHIVE)
    assert Leader(tmp_path, "other").claim("b") == "build"
    assert [leader.claim("b", image="x"), leader.claim("c", library="x")] == ["build", "build"]
    request = leader.request(RenewEnvironment, "b", {"image": "x"})
    assert leader.environments.is_granted(request)
    request.scope = leader.request(RenewEnvironment, "b").scope
    assert not leader.environments.is_granted(request)
