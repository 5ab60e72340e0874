"""What an action's folder holds: the job's files or a library's, and its own `files`."""

import os
import stat
import zipfile

import pytest

from leader_executor import execution, job_folder, own_files
from leader_executor.errors import ExecutorError, FinalFailure

MEMBERS = {
    "run.sh": (0o755, "job"),
    ".leader/uses/a/run.sh": (0o755, "a"),
    ".leader/uses/a/deep/link": (stat.S_IFLNK | 0o777, "../run.sh"),
    ".leader/uses/ab/other": (0o644, "ab"),
}


@pytest.fixture
def bundle(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "bundle.zip", "w") as archive:
        for name, (mode, text) in MEMBERS.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = mode << 16
            archive.writestr(member, text, zipfile.ZIP_DEFLATED)
    return str(path)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "job").mkdir()
    return folder


def texts(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_a_bundle_is_unpacked_whole_unless_a_part_is_named(bundle, folder):
    job_folder.unpack(bundle, str(folder))

    assert texts(folder).keys() == MEMBERS.keys()


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, {"run.sh": "job"}), ({"library": "a"}, {"run.sh": "a", "deep/link": "a"})],
)
def test_an_attempt_gets_the_jobs_files_or_its_librarys(
    bundle, folder, monkeypatch, given, expected
):
    monkeypatch.chdir(folder)
    config = {"scratch": str(folder.parent), "bundle": bundle, "grace": 1, "in_pod": False, **given}
    running = execution.Attempt(None, config, execution.Masker([]), {}, None)

    running._unpack()

    running._command.close()
    assert texts(folder) == expected
    assert os.access(folder / "run.sh", os.X_OK) and not (folder / ".leader").exists()


def test_a_missing_library_is_named(bundle, folder):
    with pytest.raises(ExecutorError, match="lack the library 'b'"):
        job_folder.unpack(bundle, str(folder), "b")


def test_a_text_replaces_a_file_or_a_link_and_never_its_target(folder, tmp_path):
    (outside := tmp_path / "outside").write_text("kept")
    (folder / "link").symlink_to(outside)
    (folder / "real").mkdir()
    (folder / "to-folder").symlink_to("real")
    (folder / "within").symlink_to("real")
    (folder / "script").write_text("old")
    (folder / "script").chmod(0o555)
    given = {"link": "1", "to-folder": "2", "script": "", "new/deep/run": "#!/bin/sh"}

    own_files.write(str(folder), {**given, "within/x": "3"})

    assert texts(folder) == {**given, "real/x": "3"}
    assert outside.read_text() == "kept"
    assert [name for name in given if os.access(folder / name, os.X_OK)] == ["new/deep/run"]


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("out/x", "leads out of the action's folder"),
        ("out/new/x", "leads out of the action's folder"),
        ("file/a/b", "'file' is not a folder"),
        ("loop/x", "'loop' is not a folder"),
        ("real", "has a folder there"),
        ("x" * 300, "too long"),
    ],
    ids=lambda value: value[:10],
)
def test_a_path_that_cannot_be_written_is_named(folder, tmp_path, name, told):
    (outside := tmp_path / "job-beside").mkdir()
    (folder / "out").symlink_to(outside)
    (folder / "loop").symlink_to("loop")
    (folder / "real").mkdir()
    (folder / "file").touch()

    with pytest.raises(FinalFailure, match=f"can't write '{name[:100]}.*{told}"):
        own_files.write(str(folder), {name: "text"})

    assert not list(outside.iterdir())
