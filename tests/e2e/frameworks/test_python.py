"""Python actions: dependencies from an index that the test serves, and the SDK."""

import contextlib
import os
import sys
from pathlib import Path

import pandas
import pytest

from tests.support.servers.files_server import FilesServer
from tests.support.user import maki

SHOW = "import alpha; print(alpha.VERSION)"


def test_dependencies_are_installed_and_an_actions_own_are_added(leader, files):
    for name, version in (("alpha", "1.0"), ("alpha", "2.0"), ("beta", "1.0")):
        files.add_wheel(name, version)
    sources = {
        "deps/requirements.txt": "alpha<2\r\n",
        "src/own/python.yml": "packages: [{packageId: beta, index: pypi}]",
        "src/a.py": SHOW,
        "src/own.py": "import alpha, beta; print(alpha.VERSION, beta.VERSION)",
    }
    (files.folder / "remote.py").write_text(SHOW)
    actions = {"a": "a.py", "own": "own.py", "remote": f"{files.url}/remote.py"}

    leader.run(
        maki(
            *({"name": name, "file": file} for name, file in actions.items()),
            defaults={"env": files.as_index, "needs": []},
        ),
        files=sources,
    )

    assert [leader.log(name).splitlines()[-1] for name in actions] == ["1.0", "1.0 1.0", "1.0"]
    installs = leader("logs", "job").out.count("installing dependencies with")
    assert installs == 2
    assert "with pip" in leader.log("own")


@pytest.mark.parametrize("leader", ["direct", "docker"], indirect=True)
def test_a_worker_installs_the_dependencies_once(leader, files):
    files.add_wheel("alpha", "1.0")
    action = {"name": "a", "for-each": [1, 2, 3], "file": "a.py", "workers": 1}
    sources = {"deps/requirements.txt": "alpha", "a.py": SHOW}

    leader.run(maki({**action, "env": files.as_index}), files=sources)

    assert leader("logs", "job").out.count("installing dependencies with") == 1
    assert leader.log("a[2]") == "1.0\n"


@pytest.mark.parametrize("setting", ["constraint", "extra index"])
def test_the_version_is_the_one_that_pip_installs_although_uv_is_there(with_pandas, files, setting):
    files.add_wheel("alpha", "1.0")
    files.add_wheel("alpha", "2.0")
    (constraints := files.folder / "constraints.txt").write_text("alpha<2")
    with contextlib.closing(FilesServer(files.folder.with_name("extra"))) as extra:
        extra.add_wheel("alpha", "1.5")
        given = {"PIP_EXTRA_INDEX_URL": f"{extra.url}/simple"}
        if setting == "constraint":
            given = {"PIP_CONSTRAINT": str(constraints)}

        with_pandas.run(
            maki({"name": "a", "file": "a.py", "env": files.as_index | given}),
            files={"a.py": SHOW, "deps/requirements.txt": "alpha"},
        )

    assert with_pandas.log("a").splitlines()[-1] == ("1.0" if setting == "constraint" else "2.0")


# A build backend of the project's own, so that no index is needed.
BACKEND = """
import os, zipfile

def build_editable(folder, *_, **__):
    name, info = "lib-1-py3-none-any.whl", "lib-1.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("lib.pth", os.path.abspath("source"))
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: lib\\nVersion: 1\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/RECORD", "lib.pth,,")
    return name
"""


def test_an_editable_project_is_imported_by_each_action(leader, files):
    sources = {
        "deps/requirements.txt": "-e ./lib",
        "lib/pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']",
        "lib/own.py": BACKEND,
        "lib/source/mine.py": "WORD = 'found'",
        "a.py": "import mine; print(mine.WORD)",
    }
    definition = maki(
        {"name": "a"}, {"name": "b"}, defaults={"file": "a.py", "env": files.as_index}
    )

    leader.run(definition, files=sources)

    assert [leader.log(name).splitlines()[-1] for name in "ab"] == ["found"] * 2


def test_gc_leaves_the_dependencies_of_an_action_that_runs(laptop, files, gate):
    files.add_wheel("alpha", "1.0")
    sources = {
        "a.py": f"import os; os.system({gate.wait('a')!r}); {SHOW}",
        "deps/requirements.txt": "alpha",
    }
    running = laptop.start_job(
        maki({"name": "a", "file": "a.py", "env": files.as_index}), files=sources
    )
    gate.await_arrival("a")

    assert laptop("gc", "--retention", "0s", "--json").json == []

    gate.open("a")
    running.finish()


def test_an_install_is_reused_until_its_content_changes_and_a_failure_is_shown(laptop, files):
    files.add_wheel("alpha", "1.0")
    definition = maki({"name": "a", "file": "a.py", "env": files.as_index})

    def run(pinned, expect=0):
        sources = {
            "a.py": SHOW,
            "deps/requirements.txt": "-r pinned.txt",
            "deps/pinned.txt": pinned,
        }
        return laptop("run", "--repo", laptop.job(definition, sources), expect=expect)

    assert ["installing" in run("alpha==1.0").out for _ in range(2)] == [True, False]
    failed = run("alpha==9", expect=1)
    assert "alpha==9" in failed.err and "the dependencies could not be installed" in failed.err
    assert [each["kind"] for each in laptop("gc", "--retention", "0s", "--json").json].count(
        "dependencies"
    ) == 1


def test_the_sdk_needs_no_install_and_its_notes_reach_a_follower(leader):
    script = """
        from amaterasu import notifier
        from amaterasu.python.runtime import AmaContext
        import context, runtime

        ama = AmaContext.builder().build()
        print(context.MINE, runtime.MINE, ama.env.configuration.n + 1, ama.env["name"])
        print(dict(ama.dataset_manager.get_dataset_configuration("api")))
        notifier.info("first")
        notifier.success("second")
    """
    sources = {
        "src/a.py": script,
        "src/context.py": "MINE = 1",
        "src/runtime.py": "MINE = 2",
        "env/default/job.json": '{\n\t"name": "shared",\n\t"configurations": {"n": 2}\n}',
        "src/a/default/job.yml": "name: own",
        "env/default/datasets.yml": "generic: [{name: api, version: 0.30}, {uri: nameless}]\nhive:",
        "env/default/python.json": "[]",
        "env/default/.job.yml.swp": b"\0\xff",
    }

    done = leader.run(maki({"name": "a", "file": "a.py"}), "--report", "execution", files=sources)

    assert leader.log("a") == "1 2 3 own\n{'name': 'api', 'version': '0.30', 'type': 'generic'}\n"
    assert [line[9:] for line in done.out.splitlines()][-4:-2] == [
        "a: info: first",
        "a: success: second",
    ]


def test_a_users_own_amaterasu_module_wins(laptop):
    sources = {
        "src/a.py": "import amaterasu; print(amaterasu.MINE)",
        "src/amaterasu.py": "MINE = 1",
    }

    laptop.run(maki({"name": "a", "file": "a.py"}), files=sources)

    assert laptop.log("a") == "1\n"


@pytest.fixture
def with_pandas(laptop):
    laptop.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{laptop.env['PATH']}"
    return laptop


def test_pandas_datasets_come_back_as_they_were_written(with_pandas, tmp_path):
    own = {
        "csv": "separator: ';'",
        "json": "orient: split",
        "parquet": "",
        "orc": "",
        "excel": "worksheet: s",
    }
    datasets = "file:\n" + "".join(
        f"- {{name: {form}, format: {form}, "
        f"uri: 'file://{tmp_path}/new/{form}{'.xlsx' * (form == 'excel')}', {key}}}\n"
        for form, key in own.items()
    )
    script = f"""
        import pandas, pytest
        from amaterasu.pandas.runtime import AmaContext

        context = AmaContext.builder().build()
        frame = pandas.DataFrame({{"n": [1, 2], "text": ["a,b", "é"]}})
        for name in {list(own)}:
            context.persist(name, frame)
            pytest.raises(FileExistsError, context.persist_dataset, name, frame)
            context.persist(name, frame.assign(n=[3, 4]), overwrite=True)
            print(context.load_dataset(name).to_dict("list"))
    """
    action = {"name": "a", "runner": {"group": "python", "type": "pandas"}, "file": "a.py"}

    with_pandas.run(maki(action), files={"a.py": script, "env/default/datasets.yml": datasets})

    assert with_pandas.log("a") == "{'n': [3, 4], 'text': ['a,b', 'é']}\n" * 5
    assert list(pandas.read_csv(tmp_path / "new/csv", sep=";")) == ["n", "text"]
