"""Chooses between pip and uv, and gives uv the settings that pip would have used."""

from __future__ import annotations

import configparser
import glob
import importlib.util
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

from .action import Failure, cache_folder

# These settings of pip say how to install. Any other may change what is installed.
NEUTRAL = (
    "break-system-packages", "cache-dir", "cert", "client-cert", "config-file", "default-timeout",
    "disable-pip-version-check", "exists-action", "log", "no-cache-dir", "no-color", "no-compile",
    "no-input", "no-python-version-warning", "no-warn-script-location", "progress-bar", "proxy",
    "quiet", "require-virtualenv", "retries", "root-user-action", "timeout", "trusted-host",
    "use-pep517", "user", "verbose", "version",
)  # fmt: skip
# Addresses may hold a login, so they reach uv in variables.
UV_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "constraint": "UV_CONSTRAINT",
    "build-constraint": "UV_BUILD_CONSTRAINT",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
UV_SWITCHES = ("no-index", "no-deps", "pre", "require-hashes")
UV_LISTS = ("no-binary", "only-binary")
UV_INDEXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
PYPI = "https://pypi.org/simple"


class Installer(NamedTuple):
    name: str
    command: list[str]
    env: dict[str, str]
    settings: dict[str, str]
    """Holds the settings that may change what is installed."""


def choose() -> Installer:
    """Return pip, unless this Python has none or the only index that is named is uv's."""
    settings, uv = _pip_settings(), shutil.which("uv")
    # Here pip would go to the public index in place of a private one.
    if uv and "index-url" not in settings and _uv_has_an_index():
        return _uv(uv, settings)
    if importlib.util.find_spec("pip"):
        return _pip(["-m", "pip"], settings)
    # A virtual environment may lack pip, while its Python has the wheel that `ensurepip` installs.
    bundled = f"{sysconfig.get_path('stdlib')}/ensurepip/_bundled"
    folder = sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled
    if wheels := glob.glob(f"{glob.escape(folder)}/pip-*.whl"):
        return _pip([f"{max(wheels)}/pip"], settings)
    if uv:
        return _uv(uv, settings)
    raise Failure(f"the dependencies need pip or uv, and {sys.executable} has neither: install one")


def add_indexes(installer: Installer, indexes: list[str]) -> None:
    """Add a lock's indexes to those of the settings, which may hold their logins."""
    env, settings = installer.env, installer.settings
    prefix = installer.name.upper()
    main = env.get(f"{prefix}_INDEX_URL") or settings.get("index-url", "")
    main = main or settings.get("UV_DEFAULT_INDEX", "")
    extras = (env.get(f"{prefix}_EXTRA_INDEX_URL") or settings.get("extra-index-url", "")).split()
    known = {re.sub("://[^/@]*@", "://", each).rstrip("/") for each in (main, *extras)}
    for index in (each for each in indexes if each.rstrip("/") not in known):
        if not main:
            main = env[f"{prefix}_INDEX_URL"] = index
        elif index != PYPI:  # a main index that is set stands in for the public one
            extras.append(index)
            env[f"{prefix}_EXTRA_INDEX_URL"] = " ".join(extras)


def _pip(start: list[str], settings: dict[str, str]) -> Installer:
    # The packages go in a folder of their own, so what guards the Python's own doesn't apply.
    options = ["--disable-pip-version-check", "--no-user", "--no-warn-conflicts", "--no-input"]
    env = {"PIP_ROOT_USER_ACTION": "ignore", **os.environ, "PIP_REQUIRE_VIRTUALENV": "false"}
    return Installer("pip", [sys.executable, *start, "install", *options], env, _deciding(settings))


def _uv(program: str, settings: dict[str, str]) -> Installer:
    command = [program, "pip", "install", "--python", sys.executable]
    env = {"UV_CACHE_DIR": str(cache_folder("uv"))}
    if not _uv_has_an_index():
        # pip takes the best version of all indexes, and uv that of the first with the package.
        env["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    for name, value in settings.items():
        if name in UV_VARIABLES:
            env[UV_VARIABLES[name]] = ("," if name == "find-links" else " ").join(value.split())
        elif name in UV_SWITCHES:
            if value.lower() in ("1", "y", "yes", "t", "true", "on"):
                command.append(f"--{name}")
        elif name in UV_LISTS:
            command += [f"--{name}={each}" for each in value.replace(",", " ").split()]
        elif name not in NEUTRAL:
            raise Failure(
                f"uv would install the dependencies, and can't follow pip's setting `{name}`: "
                f"remove it, or give {sys.executable} pip and an `index-url`"
            )
    own = {name: value for name, value in os.environ.items() if name.startswith("UV_")}
    return Installer("uv", command, {**env, **os.environ}, {**_deciding(settings), **own})


def _deciding(settings: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in settings.items() if name not in NEUTRAL}


def _uv_has_an_index() -> bool:
    if any(map(os.environ.get, UV_INDEXES)):
        return True
    usual = ("uv.toml", f"{_config_home()}/uv/uv.toml", "/etc/uv/uv.toml")
    paths = [os.environ.get("UV_CONFIG_FILE", ""), *(() if os.getenv("UV_NO_CONFIG") else usual)]
    return any(os.path.isfile(path) and b"index" in Path(path).read_bytes() for path in paths)


def _pip_settings() -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(_pip_files())
    except (configparser.Error, UnicodeError) as error:
        # The rest of the message quotes lines, which may hold a login.
        raise Failure(f"pip's settings can't be read: {str(error).splitlines()[0]}") from None
    settings = {
        name.replace("_", "-").removeprefix("--"): value
        for section in ("global", "install")
        if section in parser
        for name, value in parser[section].items()
        if value
    }
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            settings[name[4:].lower().replace("_", "-")] = value
    return settings


def _pip_files() -> list[str]:
    """Return the files that pip reads, each of which overrides those before it."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    folders = [*(f"{each}/pip" for each in shared), "/etc", "/Library/Application Support/pip"]
    if not os.path.exists(named):
        folders += ["~/.pip", f"{_config_home()}/pip", "~/Library/Application Support/pip"]
    return [*(os.path.expanduser(f"{each}/pip.conf") for each in (*folders, sys.prefix)), named]


def _config_home() -> str:
    return os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
