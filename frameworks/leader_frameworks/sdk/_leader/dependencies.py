"""Installs Python packages in a folder named by all that decides its content."""

from __future__ import annotations

import configparser
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from .action import Failure, cache_folder, description, put_first, say

PIP_FILES = (
    "/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf",
    f"{sys.prefix}/pip.conf",
)  # fmt: skip
# uv reads none of pip's settings, and would go to the public index in place of a private one.
UV_NAMES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
}


def install() -> Path | None:
    """Puts them first on this process's PYTHONPATH and PATH."""
    if not (wanted := description().get("requirements")):
        return None
    folder = cache_folder("python") / _key(wanted)
    # Instances of a fan-out start together, and one install does for all.
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.is_dir():
            os.utime(folder)
        else:
            _install(wanted, folder)
    put_first("PYTHONPATH", folder)
    put_first("PATH", folder / "bin")
    return folder


def _install(wanted: list[str], folder: Path) -> None:
    partial, env = folder.with_suffix(".partial"), dict(os.environ)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check"]
    env.setdefault("PIP_ROOT_USER_ACTION", "ignore")
    if uv := shutil.which("uv"):
        pip = _pip_settings()
        command = [uv, "pip", "install", "--python", sys.executable]
        command += (f"--find-links={link}" for link in pip.get("find-links", "").split())
        command += ["--no-index"] * (pip.get("no-index", "").lower() in ("1", "true", "yes", "on"))
        defaults = {UV_NAMES[name]: " ".join(pip[name].split()) for name in UV_NAMES if name in pip}
        env = {**defaults, "UV_CACHE_DIR": str(cache_folder("uv")), **env}
    installer = "uv" if uv else "pip"
    say(f"installing dependencies with {installer}")
    done = subprocess.run(
        [*command, "--quiet", "--target", str(partial), *wanted], env=env, check=False
    )
    if done.returncode:
        shutil.rmtree(partial, ignore_errors=True)
        raise Failure(f"the dependencies could not be installed: {installer} says why above")
    partial.rename(folder)


def _pip_settings() -> dict[str, str]:
    own = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read([os.path.expanduser(path) for path in (*PIP_FILES, own) if own != os.devnull])
    settings = {
        name.replace("_", "-"): value
        for section in ("global", "install")
        if section in parser
        for name, value in parser[section].items()
    }
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            settings[name[4:].lower().replace("_", "-")] = value
    return settings


def _key(wanted: list[str]) -> str:
    indexes = sorted(
        pair for pair in os.environ.items() if "INDEX" in pair[0] and pair[0][:2] in ("PI", "UV")
    )
    place = [sys.version, sysconfig.get_platform(), os.path.realpath(sys.executable)]
    digest = hashlib.sha256(json.dumps([wanted, place, indexes]).encode())
    for path in _named_files(wanted, Path(), set()):
        digest.update(os.fsencode(path) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:32]


def _named_files(words: list[str], beside: Path, seen: set[str]) -> Iterator[Path]:
    """Requirements may name other lists, wheels and folders, whose content counts too."""
    for path in (
        base / word
        for word in words
        if not word.startswith(("-", "/"))
        for base in (beside, Path())
    ):
        if not os.path.exists(path) or (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        if path.is_dir():
            yield from sorted(
                p for p in path.rglob("*") if p.is_file() and ".leader" not in p.parts
            )
        else:
            yield path
            if path.suffix in (".txt", ".in"):
                lines = path.read_text(errors="replace").replace("=", " ").splitlines()
                named = [word for line in lines for word in line.partition("#")[0].split()]
                yield from _named_files(named, path.parent, seen)
