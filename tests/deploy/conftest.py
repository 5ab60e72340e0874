"""These tests take minutes, and need what `prepare` leaves. `make test-deploy` runs both."""

import contextlib
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.deploy.release import PREPARED, Release
from tests.support.certificates import Certificates
from tests.support.secured import SecuredActiveMQ, SecuredZooKeeper

HERE = Path(__file__).parent


def pytest_ignore_collect(config):
    named = (Path(argument.partition("::")[0]).resolve() for argument in config.args)
    return None if any(path.is_relative_to(HERE) for path in named) else True


@pytest.fixture(scope="session", autouse=True)
def prepared():
    if not (PREPARED / "leader.tar").exists():
        pytest.fail("run these tests with `make test-deploy`", pytrace=False)


@pytest.fixture(scope="session")
def images(running_services):
    if not running_services.control:
        pytest.fail("these tests need the testbed: see docs/testing.md", pytrace=False)
    for image in ("services", "leader"):
        running_services.control("load", PREPARED / f"{image}.tar")


@pytest.fixture
def release(testbed, images, tmp_path):
    with contextlib.closing(Release(testbed, tmp_path)) as release:
        yield release


@pytest.fixture
def external(testbed, tmp_path_factory):
    """A ZooKeeper and a broker that want TLS and logins, where pods reach them."""
    folder, host = tmp_path_factory.mktemp, testbed.host_for_pods
    certificates = Certificates(folder("certificates"), host)
    with contextlib.ExitStack() as stack:
        broker = SecuredActiveMQ(stack, folder("activemq"), certificates, host)
        zookeeper = SecuredZooKeeper(stack, folder("zookeeper"), certificates, host)
        yield SimpleNamespace(
            zookeeper=zookeeper.ready(), broker=broker.ready(), certificates=certificates
        )
