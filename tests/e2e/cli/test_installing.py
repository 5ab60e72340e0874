"""Leader as a user installs it: outside the checkout, with no extras."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import repos
from tests.support.servers.services import with_a_route_out
from tests.support.user import maki

ROOT = Path(__file__).parents[3]
PACKAGES = {"leader": "", "leader_executor": "executor/", "leader_frameworks": "frameworks/"}


def uv(*arguments):
    command = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)]
    done = subprocess.run(with_a_route_out(command), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def install(user, source):
    uv("venv", "--python", sys.executable, folder := user.folder / "venv")
    uv("pip", "install", "--python", folder, source)
    user.program = folder / "bin/leader"
    user.env["PATH"] = os.defpath
    user.env.pop("SPARK_HOME", None)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    uv("build", "--wheel", "--out-dir", folder := tmp_path_factory.mktemp("dist"), ROOT)
    (path,) = folder.glob("*.whl")
    return path


def test_the_wheel_has_every_file(wheel):
    packed = {
        PACKAGES[top] + name
        for name in zipfile.ZipFile(wheel).namelist()
        if (top := name.partition("/")[0]) in PACKAGES
    }
    tracked = repos.git(ROOT, "ls-files", "leader", "executor", "frameworks").split()

    assert set(tracked) - packed == set()


def test_the_base_install_runs_the_starter_job(leader, wheel):
    install(leader, wheel)
    leader("init", "demo")

    assert "Began at" in leader("run", "--repo", "demo", "-p", "words=one").out


def test_from_a_git_url_it_runs_too_and_names_a_missing_extra(laptop):
    install(laptop, f"git+{ROOT.as_uri()}")
    laptop("init", ".")
    assert "Began at" in laptop("run").out
    spark = laptop.job(maki({"name": "a", "file": "a.sql"}), {"a.sql": "select 1"})

    for extra, words in (
        ("server", ["serve"]),
        ("server", ["ui"]),
        ("s3", ["run", "--storage", "s3://bucket"]),
        ("spark", ["run", "--repo", spark]),
    ):
        assert f"pip install 'maki-leader[{extra}]'" in laptop(*words, expect=2).err
