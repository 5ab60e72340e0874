"""Copies the running Python, with its own loader and libc, so that it works in any image.

Only what the executor loads is copied: its modules, and the libraries mapped into this process.
"""

from __future__ import annotations

import contextlib
import glob
import importlib
import os
import shutil
import sys
import sysconfig

# The executor, or the standard library on its behalf, imports these on use.
LATE_IMPORTS = (
    "leader_executor.attempt",
    "leader_executor.direct.links",
    "leader_executor.hosts.unit",
    "leader_executor.hosts.worker",
    "leader_executor.secret_forms",
    "leader_executor.startup.layout",
    "leader_executor.stomp",
    "leader_executor.terminal.shell_attempt",
    "ctypes",
    "encodings.cp437",
    "encodings.idna",
    "hmac",
    "json",
    "resource",  # os.wait4 imports this
    "socket",
    "traceback",
    "urllib.parse",
    "warnings",
)
ARTIFACT_IMPORTS = (
    "leader_executor.artifacts.selection",
    "leader_executor.artifacts.signed_requests",
    "leader_executor.artifacts.transfer",
)
# glibc loads these by name when it ends a thread or, before 2.34, resolves a host.
LATE_LIBRARIES = ("libgcc_s.so.1", "libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2")


def launcher(folder: str) -> list[str]:
    """Return the command that starts the copy in `folder`."""
    return [f"{folder}/lib/ld.so", "--library-path", f"{folder}/lib", f"{folder}/bin/python3"]


def copy(folder: str, *, tls: bool, artifacts: bool) -> None:
    names = [*LATE_IMPORTS, *ARTIFACT_IMPORTS] if artifacts else list(LATE_IMPORTS)
    if tls:
        names.append("ssl")
    for name in names:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    _copy(sys.executable, f"{folder}/bin/python3")
    _copy_modules(folder)
    _copy_libraries(f"{folder}/lib")
    if "ssl" in sys.modules and (trusted := sys.modules["ssl"].get_default_verify_paths().cafile):
        _copy(trusted, f"{folder}/ca.pem")


def _copy_modules(folder: str) -> None:
    source = os.path.dirname(os.__file__)
    target = f"{folder}/{sys.platlibdir}/python{sysconfig.get_python_version()}"
    os.makedirs(f"{target}/lib-dynload", exist_ok=True)
    paths: set[str] = set()
    for module in list(sys.modules.values()):
        paths.update(getattr(module, name, None) or "" for name in ("__file__", "__cached__"))
        # Whole packages are copied, as a module may be in sys.modules under another name, or load
        # on use.
        for package in vars(module).get("__path__", ()):
            paths.update(glob.glob(f"{glob.escape(package)}/*.py*"))
    for path in paths:
        if path.startswith(source + "/") and os.path.isfile(path):
            _copy(path, target + path[len(source) :])


def _copy_libraries(folder: str) -> None:
    with contextlib.suppress(ImportError):
        import ctypes

        for name in LATE_LIBRARIES:
            with contextlib.suppress(OSError):
                ctypes.CDLL(name)
    with open("/proc/self/maps") as maps:
        mapped = {row.split(None, 5)[-1].strip() for row in maps}
    for path in mapped:
        parent, name = os.path.split(path)
        if ".so" not in name or parent.endswith("lib-dynload") or not os.path.isfile(path):
            continue
        _copy(path, f"{folder}/{name}")
        # A library is asked for by the name of a link to it.
        aliases = {
            entry.name
            for entry in os.scandir(parent)
            if entry.is_symlink() and os.path.realpath(entry.path) == path
        }
        for alias in aliases | ({"ld.so"} if name.startswith("ld-") else set()):
            with contextlib.suppress(FileExistsError):
                os.symlink(name, f"{folder}/{alias}")


def _copy(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.copy2(source, target)  # this keeps the time, which a .pyc is checked against
