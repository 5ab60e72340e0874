"""What `requirements`, lock files and inline metadata come to in a plan."""

import json

import pytest

PROJECT = '[project]\nname = "mine"\ndependencies = ["alpha[fast]>=1"]\n'
UV_LOCK = """
version = 1
requires-python = ">=3.10, <3.13"
[[package]]
name = "mine"
source = { virtual = "." }
dependencies = [{ name = "alpha", extra = ["fast"] }]
dev-dependencies = { dev = [{ name = "tester" }] }
metadata = { requires-dist = [{ name = "alpha", extras = ["fast"], specifier = ">=1" }] }
[[package]]
name = "alpha"
version = "1.0"
source = { registry = "https://private.invalid/simple" }
dependencies = [
    { name = "beta", version = "1", marker = "python_version < '3.11'" },
    { name = "beta", version = "2", marker = "python_version >= '3.11'" },
]
optional-dependencies = { fast = [{ name = "lib", marker = "os_name == 'posix'" }] }
wheels = [{ url = "a-any.whl", hash = "sha256:a" }, { url = "a-win32.whl", hash = "sha256:w" }]
[[package]]
name = "beta"
version = "1"
source = { git = "https://git.invalid/beta?subdirectory=py&rev=main#abc" }
dependencies = [{ name = "alpha" }, { name = "lib", marker = "sys_platform == 'linux'" }]
[[package]]
name = "beta"
version = "2"
source = { registry = "https://pypi.org/simple" }
[[package]]
name = "lib"
source = { editable = "lib" }
[[package]]
name = "tester"
version = "1"
source = { registry = "https://pypi.org/simple" }
"""
POETRY_LOCK = """
metadata = { lock-version = "2.1" }
[[package]]
name = "Alpha"
version = "1.0"
groups = ["main", "dev"]
markers = { main = "os_name == 'posix'" }
files = [{ file = "a.whl", hash = "sha256:a" }]
[[package]]
name = "tester"
version = "1"
groups = ["dev"]
"""
PYLOCK = """
lock-version = "1.0"
default-groups = ["main"]
[[packages]]
name = "alpha"
version = "1.0"
marker = "'main' in dependency_groups or 'x' in extras"
wheels = [{ url = "https://files.invalid/a.whl", hashes = { sha256 = "a" } }]
"""
WITH_UV = {"pyproject.toml": PROJECT, "uv.lock": UV_LOCK, "lib/a.py": ""}


def job(value="pyproject.toml"):
    return f"flow: [{{name: a, run: alpha, requirements: {value}}}]"


@pytest.fixture
def wanted_of(plan_of):
    def wanted_of(*given):
        plan = plan_of(*given)
        return json.loads(plan.shared_files_of(plan.specs[0])["requirements.json"])

    return wanted_of


def test_a_uv_lock_gives_each_package_the_markers_of_its_paths(wanted_of):
    wanted = wanted_of(job(), WITH_UV)

    assert wanted["lines"] == [
        "alpha==1.0 --hash=sha256:a",
        "beta @ git+https://git.invalid/beta@abc#subdirectory=py ; python_version < '3.11'",
        "beta==2 ; python_version >= '3.11'",
        "./lib ; ((python_version < '3.11') and (sys_platform == 'linux')) or (os_name == 'posix')",
    ]
    assert wanted["indexes"] == ["https://pypi.org/simple", "https://private.invalid/simple"]
    assert wanted["pythons"] == [[[3, 10, 0], [3, 12, 40]]]


@pytest.mark.parametrize(
    ("lock", "line"),
    [
        ({}, "alpha[fast]>=1"),
        ({"poetry.lock": POETRY_LOCK}, "alpha==1.0 ; os_name == 'posix' --hash=sha256:a"),
        (
            {"pylock.toml": "\ufeff" + PYLOCK.replace("\n", "\r\n")},
            'alpha @ https://files.invalid/a.whl ; python_version >= "0" or python_version < "0" '
            "--hash=sha256:a",
        ),
    ],
)
def test_a_project_installs_what_its_lock_says(wanted_of, lock, line):
    wanted = wanted_of(job(), {"pyproject.toml": PROJECT, **lock})

    assert (wanted["lines"], wanted.get("locked", False)) == ([line], bool(lock))


def test_a_workspaces_member_finds_the_lock_above_it(wanted_of):
    lock = UV_LOCK.replace('virtual = "."', 'virtual = "etl"')
    files = {"etl/pyproject.toml": PROJECT, "uv.lock": lock, "lib/a.py": ""}

    assert wanted_of(job("etl/pyproject.toml"), files)["locked"]


def test_the_own_key_comes_before_inline_metadata_and_that_before_the_default(plan_of):
    plan = plan_of(
        """
        defaults: {requirements: [default]}
        flow:
          - {name: own, file: inline.py, requirements: [own]}
          - {name: inline, file: inline.py}
          - {name: plain, file: plain.py}
          - {name: none, file: inline.py, requirements: []}
        """,
        {
            "inline.py": "# /// script\n# dependencies = [\n#   'inline',\n# ]\n# ///\n",
            "plain.py": "",
            "deps/requirements.txt": "old",
        },
    )

    def installed(spec):
        wanted = json.loads(plan.shared_files_of(spec).get("requirements.json", "{}"))
        return json.loads(spec.files["action.json"])["requirements"] + wanted.get("lines", [])

    assert list(map(installed, plan.specs)) == [
        ["own"],
        ["-r", "deps/requirements.txt", "inline"],
        ["default"],
        [],
    ]
    assert [bool(spec.launcher) for spec in plan.specs] == [True, True, True, False]
    assert plan.specs[0].argv == ("python3", "./inline.py")


@pytest.mark.parametrize(
    ("value", "file", "counts"),
    [
        ("pyproject.toml", "lib/a.py", True),
        ("[./lib]", "lib/a.py", True),
        ("[a]", "lib/a.py", False),
    ],
)
def test_a_local_package_counts_as_part_of_the_requirements(steps_of, value, file, counts):
    before, after = (steps_of(job(value), {**WITH_UV, file: text})["a"] for text in "ab")

    assert (before.requirements != after.requirements) == counts


@pytest.mark.parametrize(
    ("value", "files", "told"),
    [
        ("dbt-duckdb", {}, "packages go in a list, as in [dbt-duckdb]"),
        ("[requirements.txt]", {}, "looks like a file"),
        ("['pandas=2']", {}, "'pandas=2' in the list is no requirement"),
        ("{a: 1}", {}, "must be a file's path, or a list"),
        ("../r.txt", {}, "within the job's folder"),
        ("environment.yml", {"environment.yml": ""}, "can't be read: name a requirements file"),
        ("['-i https://me:hush@x/simple']", {}, "holds a password"),
        ("pyproject.toml", {"pyproject.toml": "[project"}, "is not valid TOML"),
        ("pyproject.toml", {"pyproject.toml": "project = 1"}, "pyproject.toml is damaged"),
        ("pyproject.toml", {"pyproject.toml": "[tool.poetry]"}, "has no lock file"),
        ("pyproject.toml", {"pyproject.toml": PROJECT + "[tool.uv.sources]"}, "run `uv lock`"),
        ("pyproject.toml", {"pyproject.toml": PROJECT, "pdm.lock": ""}, "pdm.lock would be left"),
        ("pyproject.toml", {**WITH_UV, "poetry.lock": ""}, "both uv.lock and poetry.lock"),
        ("uv.lock", {**WITH_UV, "pyproject.toml": PROJECT.replace(">=1", ">=2")}, "out of date"),
        ("uv.lock", {"uv.lock": UV_LOCK}, "names 'lib', which is not among the job's files"),
        ("poetry.lock", {"poetry.lock": POETRY_LOCK.replace("2.1", "2.0")}, "with Poetry 2"),
        ("pylock.toml", {"pylock.toml": PYLOCK.replace('"alpha"', '""')}, "is damaged"),
        ("poetry.lock", {"poetry.lock": ""}, "lacks the key 'metadata'"),
        (
            "pyproject.toml",
            {"pyproject.toml": PROJECT.replace(">=1", ">=2"), "pylock.toml": PYLOCK},
            "pylock.toml: it is out of date, as it wasn't made for alpha[fast]>=2",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(mistakes_of, value, files, told):
    (line,) = mistakes_of(job(value), files)

    assert told in line and "maki.yml:1" in line and "hush" not in line


def test_inline_metadata_that_does_not_end_is_refused(mistakes_of):
    (line,) = mistakes_of("flow: [{name: a, file: a.py}]", {"a.py": "# /// script\n# a = 1\n"})

    assert "the inline metadata of a.py doesn't end" in line
