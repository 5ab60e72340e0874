"""Installs Python packages in a folder whose name is a hash of all that decides its content."""

from __future__ import annotations

import contextlib
import csv
import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import installers, programs
from .action import FILES, WANTED, Failure, cache_folder, description, put_first, say
from .installers import Installer
from .requirement_files import Requirements, as_path

# These are added to a folder's name, for the files that are locked during its install and use.
INSTALL_LOCK = ".lock"
USE_LOCK = ".use.lock"
PARTIAL = ".partial"
# A shell script may reuse any descriptor with a low number.
LEAST_DESCRIPTOR = 100
FILE_SETTINGS = ("constraint", "build-constraint", "requirement", "UV_CONSTRAINT", "UV_OVERRIDE")
PASSWORD = re.compile(r"(://[^/@:\s]*):[^/@\s]+@")
INCLUDE = re.compile(r"^(-[rc]|--requirement|--constraint)[\s=]*(?![\s=/]|\S*://)", re.MULTILINE)


def install(*, for_other_machines: bool = False) -> list[Path]:
    """Install the action's dependencies, and put their folders first on PYTHONPATH and PATH.

    Return the folders, in that order. With `for_other_machines`, they refer to no file outside them.
    """
    if not description().get("requirements") and not (FILES / WANTED).is_file():
        return []
    environment = Environment()
    environment.install()
    folders = [environment.folder]
    if environment.requirements.editables:
        installer, requirements = environment.installer, environment.requirements
        folders.insert(0, _install_editables(installer, requirements, copy=for_other_machines))
    for folder in reversed(folders):
        put_first("PYTHONPATH", folder)
        put_first("PATH", folder / "bin")
    if root := environment.wanted.get("import_root"):
        programs.add_scripts(FILES / "bin", environment.wanted.get("scripts", {}))
        folders.insert(0, FILES.parent / root)
        put_first("PYTHONPATH", folders[0])
        put_first("PATH", FILES / "bin")
    return folders


class Environment:
    """Holds the packages of an action, but for its editable projects, in a folder of the cache."""

    def __init__(self) -> None:
        path = FILES / WANTED
        self.wanted: dict[str, Any] = json.loads(path.read_bytes()) if path.is_file() else {}
        _check_python(self.wanted)
        self._files, self._lines = _split(description().get("requirements") or [])
        self._files += self.wanted.get("files", ())
        self._lines += self.wanted.get("lines", ())
        self.installer = installers.choose()
        installers.add_indexes(self.installer, self.wanted.get("indexes", []))
        self.requirements = self._read_requirements()
        if self.requirements.editables:
            # Before 25.3, pip would run `setup.py develop`, which can't install in a folder.
            self.installer.env.setdefault("PIP_USE_PEP517", "1")
            self.installer.env.setdefault("PIP_SRC", str(FILES / "editable-sources"))
        self.key = self._key()
        self.folder = cache_folder("python") / self.key

    def install(self) -> None:
        self.fill(self._install_in)

    def fill(self, make: Callable[[Path], None]) -> None:
        """Have `make` write the environment in an empty folder, unless the cache has it already."""
        opened = os.open(f"{self.folder}{USE_LOCK}", os.O_RDWR | os.O_CREAT, 0o666)
        # The action inherits this descriptor, so `gc` leaves the folder until the action has ended.
        fcntl.flock(fcntl.fcntl(opened, fcntl.F_DUPFD, LEAST_DESCRIPTOR), fcntl.LOCK_SH)
        os.close(opened)
        # Instances of a fan-out start together, and one install serves them all.
        with open(f"{self.folder}{INSTALL_LOCK}", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.folder.is_dir():
                with _whole_folder(self.folder) as partial:
                    make(partial)
            os.utime(self.folder)

    def _read_requirements(self) -> Requirements:
        requirements = Requirements()
        for name in FILE_SETTINGS:
            for path in self.installer.settings.get(name, "").split():
                requirements.add_file(as_path(path))
        for path in self._files:
            requirements.add_file(Path(path))
        for line in self._lines:
            requirements.add_line(line, Path())
        return requirements

    def _key(self) -> str:
        # Programs name their Python in their first line.
        python = [sys.version, sys.executable, os.path.realpath(sys.executable)]
        system = [sysconfig.get_platform(), sysconfig.get_config_var("SOABI"), _libc()]
        settings = {k: v for k, v in self.installer.settings.items() if not k.endswith("PASSWORD")}
        lock = [self.wanted.get("locked"), self.wanted.get("indexes")]
        inputs = [self.requirements.lines, lock, python, system, self.installer.name, settings]
        # The key is stored, so it tells nothing of a password. A new password also changes no package.
        text = PASSWORD.sub(r"\1@", json.dumps(inputs, sort_keys=True))
        digest = hashlib.sha256(text.encode())
        for path in self.requirements.local_files():
            digest.update(os.fsencode(path) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()[:32]

    def _install_in(self, folder: Path) -> None:
        arguments = [word for path in self._files for word in ("-r", path)]
        if arguments or self._lines:
            say(f"installing dependencies with {self.installer.name}")
        if self.wanted.get("locked"):
            self._install_locked(folder)
        else:
            _run(self.installer, folder, arguments, self._lines)
        _remove_editables(folder)
        _remove_addresses(folder)
        _add_site_hook(folder)
        programs.add_python(folder / "bin")

    def _install_locked(self, folder: Path) -> None:
        # An installer takes hashes for all of its packages or for none, and a folder or a commit has none.
        hashed = [line for line in self._lines if "--hash=" in line]
        _run(self.installer, folder, ["--no-deps"], hashed)
        if others := [line for line in self._lines if line not in hashed]:
            # pip leaves out any folder, such as bin, that its target has already.
            _run(self.installer, apart := folder / ".unhashed", ["--no-deps"], others)
            shutil.copytree(apart, folder, dirs_exist_ok=True)
            shutil.rmtree(apart)


def _check_python(wanted: dict[str, Any]) -> None:
    version = list(sys.version_info[:3])
    fits = any(first <= version <= last for first, last in wanted.get("pythons", ()))
    if wanted.get("python") and not fits:
        raise Failure(
            f"the requirements are for Python {wanted['python']}, and {sys.executable} is "
            f"{sys.version.split()[0]}: change the image, or the PATH"
        )


def _libc() -> str | None:
    try:
        return os.confstr("CS_GNU_LIBC_VERSION")
    except (ValueError, OSError):  # it is musl, or macOS
        return None


@contextlib.contextmanager
def _whole_folder(folder: Path) -> Iterator[Path]:
    """Fill a folder that appears complete, or not at all."""
    partial = folder.with_suffix(PARTIAL)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        yield partial
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the requirements files among an installer's arguments, and the other arguments."""
    files, others, words = [], [], iter(arguments)
    for word in words:
        if word == "-r":
            files.append(next(words))
        else:
            others.append(word)
    return files, others


def _install_editables(installer: Installer, requirements: Requirements, *, copy: bool) -> Path:
    """Install the editable projects for this attempt alone, since they point into its own files."""
    folder = FILES / ("editable-copies" if copy else "editable")
    # The install that began before the action was ready may still be running.
    with open(f"{folder}{INSTALL_LOCK}", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.is_dir():
            return folder
        # A build gets its own requirements from the same indexes.
        lines = list(requirements.index_options)
        for project in requirements.editables:
            lines.append(_as_copy(project) if copy else f"-e {project}")
        with _whole_folder(folder) as partial:
            _run(installer, partial, ["--no-deps"], lines)
            _add_site_hook(partial)
    return folder


def _as_copy(project: str) -> str:
    """Return an editable project as a plain requirement, in which a bare name would be a package's."""
    project = project.strip("'\"")
    return project if "/" in project or ":" in project else f"./{project}"


def _run(installer: Installer, target: Path, arguments: list[str], lines: list[str]) -> None:
    if not lines and "-r" not in arguments:
        return
    target.mkdir(exist_ok=True)
    if lines:
        # An installer looks for an included file beside the one that names it.
        text = INCLUDE.sub(r"\1 ../", "\n".join(lines))
        # An address may hold a login, and every user of the machine can read a command line.
        (listed := FILES / f"{target.stem}.txt").write_text(text, "utf-8")
        arguments = [*arguments, "-r", str(listed)]
    command = [*installer.command, "--quiet", "--target", str(target), *arguments]
    # The standard output may be the value of an output.
    if subprocess.run(command, env=installer.env, stdout=sys.stderr, check=False).returncode:
        raise Failure(f"the dependencies could not be installed: {installer.name} says why above")


def _remove_editables(folder: Path) -> None:
    for origin in list(folder.glob("*.dist-info/direct_url.json")):
        if not json.loads(origin.read_bytes()).get("dir_info", {}).get("editable"):
            continue
        for name, *_ in csv.reader((origin.parent / "RECORD").read_text("utf-8").splitlines()):
            if not name.startswith(("../", "/")):
                (folder / name).unlink(missing_ok=True)
        shutil.rmtree(origin.parent)


def _remove_addresses(folder: Path) -> None:
    """Remove the records of where packages were downloaded, since an address may hold a token."""
    for origin in folder.glob("*.dist-info/direct_url.json"):
        if not json.loads(origin.read_bytes()).get("url", "").startswith("file:"):
            origin.unlink()


def _add_site_hook(folder: Path) -> None:
    hook = folder / "sitecustomize.py"
    if any(folder.glob("*.pth")) and not hook.exists():
        shutil.copyfile(Path(__file__).with_name("site_hook.py"), hook)
