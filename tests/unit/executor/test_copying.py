"""What `copy` does with the links among artifacts."""

import os

import pytest

from leader_executor.errors import FinalFailure
from leader_executor.startup import layout


@pytest.fixture
def tree(tmp_path):
    (tree := tmp_path / "inputs/a/tree").mkdir(parents=True)
    (tree / "file").write_text("inside")
    return tree


def copy(tmp_path, *sources):
    copies = [{"source": each, "path": "in"} for each in sources]
    layout.place({"copies": copies}, str(tmp_path / "inputs"), str(tmp_path / "job"))
    return tmp_path / "job/in"


def test_no_link_leads_out_of_the_copy(tmp_path, tree):
    (beside := tree.parent / "beside").mkdir()
    (beside / "file").write_text("beside")
    (tmp_path / "job/beside").mkdir(parents=True)
    for name, target in {"within": "../tree/file", "out": "../beside", "broken": "../no"}.items():
        (tree / name).symlink_to(target)
    (later := tmp_path / "inputs/b/out").mkdir(parents=True)
    (later / "more").write_text("more")

    made = copy(tmp_path, "a/tree", "b")

    assert sorted(os.listdir(made)) == ["file", "out", "within"]
    assert os.readlink(made / "within") == "file"
    assert sorted(os.listdir(made / "out")) == ["file", "more"]
    assert not os.listdir(tmp_path / "job/beside")


def test_a_link_to_a_folder_around_it_is_refused(tmp_path, tree):
    (tree / "up").symlink_to("..")

    with pytest.raises(FinalFailure, match="up' is a link to a folder around it"):
        copy(tmp_path, "a/tree")
