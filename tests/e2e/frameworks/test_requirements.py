"""`requirements` for any action, from an index that the test serves."""

import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest

from tests.support import repos
from tests.support.user import maki
from tests.support.waiting import until

FAN = {"name": "a", "for-each": [1, 2, 3], "requirements": ["alpha"], "run": "alpha"}
WHEEL = "alpha-1.0-py3-none-any.whl"


def last_line(user, name):
    return user.log(name).splitlines()[-1]


def hold_downloads(files):
    """Returns a list that grows with each download that begins, and what lets them go on."""
    begun, released = [], threading.Event()
    files.before_wheel = lambda: (begun.append(1), released.wait(120))
    return begun, released


def test_any_action_gets_the_programs_and_python(laptop, files):
    for name, version in (("alpha", "1.0"), ("alpha", "2.0"), ("beta", "1.0")):
        files.add_wheel(name, version)
    script = "import alpha, importlib.util as u; print(alpha.VERSION, bool(u.find_spec('beta')))"
    sources = {
        "inline.py": f"# /// script\r\n# dependencies = ['alpha<2']\r\n# ///\r\n{script}",
        "plain.py": script,
        "lib/maki.yml": maki(
            {"name": "x", "requirements": ["-r r.txt"], "run": "alpha", "env": files.as_index}
        ),
        "lib/r.txt": "alpha<2",
    }
    definition = maki(
        {"name": "shell", "run": "alpha; yes | head -1 || echo $?; python plain.py"},
        {"name": "group", "flow": [{"name": "x", "command": ["alpha"]}]},
        {"name": "none", "requirements": [], "run": "command -v alpha || echo absent"},
        {"name": "inline", "file": "inline.py"},
        {"name": "plain", "file": "plain.py"},
        {"name": "used", "uses": "lib"},
        defaults={"requirements": ["alpha", "beta"], "env": files.as_index},
    )

    laptop.run(definition, files=sources)

    assert laptop.log("shell").splitlines()[1:] == ["alpha 2.0", "y", "141", "2.0 True"]
    assert laptop.log("group/x") == "alpha 2.0\n"
    assert [last_line(laptop, name) for name in ("none", "inline", "plain", "used/x")] == [
        "absent",
        "1.0 False",
        "2.0 True",
        "alpha 1.0",
    ]


@pytest.mark.parametrize("lock", ["uv.lock", "pylock.toml"])
def test_a_lock_that_uv_wrote_is_honoured(laptop, files, lock):
    files.add_wheel("alpha", "1.0", ["beta", "gamma ; sys_platform == 'win32'"])
    for name in ("beta", "gamma", "tester"):
        files.add_wheel(name, "1.0")
    project = f"""
        [project]
        name = "mine"
        version = "1"
        requires-python = ">=3.9"
        dependencies = ["alpha"]
        scripts = {{mine = "mine.cli:main"}}
        [dependency-groups]
        dev = ["tester"]
        [tool.uv]
        package = true
        index = [{{url = "{files.url}/simple", default = true}}]
    """
    action = {"name": "a", "requirements": "pyproject.toml", "run": "mine"}
    env = {**files.as_index, "PIP_INDEX_URL": ""}
    sources = {"pyproject.toml": project, "src/mine/cli.py": "from beta import main"}
    folder = laptop.job(maki({**action, "env": env}), sources)
    uv = [Path(sys.executable).with_name("uv"), "--quiet", "--no-cache"]
    subprocess.run([*uv, "lock", "--python", sys.executable], cwd=folder, check=True)
    if lock == "pylock.toml":
        subprocess.run([*uv, "export", "--frozen", "--no-dev", "-o", lock], cwd=folder, check=True)
        (folder / "uv.lock").unlink()
    files.add_wheel("beta", "2.0")
    files.requests.clear()

    laptop("run", "--repo", folder, "--new-job-id", "job")

    assert last_line(laptop, "a") == "beta 1.0"
    assert sorted(files.downloads) == [WHEEL, "beta-1.0-py3-none-any.whl"]
    laptop("gc", "--retention", "0s")
    files.add_wheel("beta", "1.0", ["replaced"])
    assert "DO NOT MATCH THE HASHES" in laptop("run", "--repo", folder, expect=1).out


def test_the_cache_and_a_resume_see_changed_requirements(laptop, files):
    files.add_wheel("alpha", "1.0")
    files.add_wheel("alpha", "2.0")
    action = {"name": "a", "requirements": "r.txt", "run": "alpha", "cache": True, "inputs": []}
    sources = {"r.txt": "-r more/pins.txt", "more/pins.txt": "alpha==1.0"}
    folder = laptop.job(maki({**action, "env": files.as_index}), sources)
    laptop("run", "--repo", folder, "--new-job-id", "job")

    repos.write(folder, {"more/pins.txt": "alpha==2.0"})
    assert "alpha 2.0" in laptop("run", "--repo", folder).out
    done = laptop("resume", "job", "--reload")

    assert "its requirements changed" in done.out + done.err


@pytest.mark.parametrize(
    ("leader", "bucket"), [("kubernetes", False), ("direct", True)], indirect=["leader"]
)
def test_one_pod_installs_for_all_and_survives_its_leader(leader, bucket, files, request):
    location = bucket and request.getfixturevalue("s3").serve(leader)
    files.add_wheel("alpha", "1.0")
    begun, released = hold_downloads(files)
    first = leader.start_job(maki({**FAN, "env": files.as_index}))
    until(lambda: begun)
    first.await_text("to install its dependencies")
    first.kill()

    second = leader.start("resume", "job")
    released.set()
    second.finish()

    assert [last_line(leader, f"a[{n}]") for n in range(3)] == ["alpha 1.0"] * 3
    assert files.requests == ["/simple/alpha/", f"/simple/alpha/{WHEEL}"]
    stored = request.getfixturevalue("s3").keys(location) if bucket else leader.home.rglob("*")
    assert not [each for each in stored if "environment-" in str(each)]


def test_another_pod_builds_when_the_builder_dies_and_no_login_is_kept(direct, files):
    files.add_wheel("alpha", "1.0")
    files.login = "ci:opensesame"
    address = files.url.replace("://", f"://{files.login}@")
    direct.namespace.create("secrets", "index", stringData={"url": f"{address}/simple"})
    env = {k: v for k, v in files.as_index.items() if k != "PIP_INDEX_URL"} | {"PIP_VERBOSE": "2"}
    begun, released = hold_downloads(files)
    fan = {**FAN, "env": env, "secrets": {"PIP_INDEX_URL": "index/url"}, "attempts": 2}
    running = direct.start_job(maki(fan, {"name": "stop", "run": "false"}))
    until(lambda: begun)
    (record,) = direct.home.rglob("environments/*")
    (builder,) = (f"a[{n}]" for n in range(3) if direct.container(f"a[{n}]") in record.read_text())

    direct.kill(direct.executor(builder))
    until(lambda: len(begun) == 2)
    released.set()
    running.finish(1)

    assert [last_line(direct, f"a[{n}]") for n in range(3)] == ["alpha 1.0"] * 3
    assert len(begun) == 2
    assert "opensesame" not in direct("logs", "job").out
    (part,) = direct.home.rglob("*.environment-*")
    with tarfile.open(part) as outer, tarfile.open(fileobj=outer.extractfile(outer.next())) as tar:
        contents = b"".join(tar.extractfile(each).read() for each in tar if each.isfile())
    assert b"VERSION" in contents and b"opensesame" not in contents


def test_a_failed_install_and_an_image_with_no_python_are_named(direct, files, services):
    definition = maki(
        {"name": "absent"},
        {"name": "bare", "image": services.busybox_image, "attempts": 2},
        defaults={"requirements": ["alpha"], "run": "alpha", "env": files.as_index, "needs": []},
    )

    direct.run(definition, expect=1)

    assert "No matching distribution found for alpha" in direct.log("absent")
    assert "its requirements need python3 on the PATH" in direct.action("bare")["message"]
    assert len(direct.reasons("bare")) == 1
